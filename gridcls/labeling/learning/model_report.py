"""A model version's report, as the plain values that `gridcls model` prints."""

from collections.abc import Collection
from typing import Any

from gridcls.labeling.learning.scores import interval
from gridcls.signals.samples import iso
from gridcls.store import activations, versions
from gridcls.store.database import Store
from gridcls.store.versions import Version


def summary(version: Version, active_ids: Collection[str]) -> dict[str, Any]:
    return {
        "id": version.id,
        "kind": version.kind,
        "signal_kind": version.signal_kind,
        "status": version.status,
        "active": version.id in active_ids,
        "imported": version.is_imported,
        "pruned": version.pruned,
        "created": iso(version.created_at),
        "parent": version.manifest.parent,
        "trained": version.trained,
        "classes": version.manifest.classes,
        "sha256": version.manifest.sha256,
        "reason": version.reason,
    }


def describe(store: Store, version_id: str) -> dict[str, Any]:
    """A prototype update has no held-out labels of its own, so it shows those of its training."""
    version = versions.get(store, version_id)
    trained = versions.get(store, version.trained).report
    return summary(version, versions.active_ids(store).values()) | {
        "changes": _changes(version),
        "checks": version.report.get("checks", []),
        "recall": {name: _recall(name, trained) for name in version.manifest.classes},
        "confusion": trained.get("confusion", {}),
        "activations": [
            {"at": iso(each.done_at), "how": each.how, "who": each.who}
            for each in activations.history(store, version.id)
        ],
    }


def _recall(name: str, report: dict[str, Any]) -> dict[str, Any]:
    answers = report.get("confusion", {}).get(name, {})
    before = report.get("parent_confusion", {}).get(name)
    total, right = round(sum(answers.values())), answers.get(name, 0.0)
    return {
        "incidents": total,
        "right": right,
        "recall": right / total if total else None,
        "interval": interval(right, total) if total else None,
        "parent_right": None if before is None else before.get(name, 0.0),
    }


def _changes(version: Version) -> list[str]:
    report = version.report
    if "moved" in report:
        return [
            f"the prototype of {name} moved by {report['moved'][name]:.3g}, with {count} pooled windows"
            for name, count in report["pool"].items()
        ]
    if imported := report.get("imported"):
        return [
            f"imported from {imported['file']}"
            + f", where it was {imported['version']}" * bool(imported["version"])
        ]
    if "new_incidents" not in report:
        return []
    new = ", ".join(f"{count} {name}" for name, count in report["new_incidents"].items())
    changes = [
        f"newly labelled incidents: {new or 'none'}",
        *["started afresh, since labels were corrected, renamed or withdrawn"] * report.get("taken_back", 0),
        f"fitted on {report['labelled_windows']} labelled windows, {report['presumed_normal_windows']} "
        f"presumed normal and {report['unlabelled_windows']} unlabelled",
    ]
    if before := set(report["parent_classes"]):
        now = set(version.manifest.classes)
        changes += [f"new class: {name}" for name in sorted(now - before)]
        changes += [f"class dropped: {name}" for name in sorted(before - now)]
    return changes
