"""Scores the system on the random share: each answer was fixed before its label was known."""

from typing import Any

from river import metrics
from scipy.stats import binomtest

from gridcls.store import review
from gridcls.store.database import Store


def blind_score(store: Store) -> dict[str, Any]:
    """A class that no blind label names is not measured, and is left out."""
    checks = review.blind_checks(store)
    if not checks:
        return {"right": 0, "total": 0, "accuracy": None, "interval": None, "macro_f1": None, "per_class": {}}
    accuracy: Any = metrics.Accuracy()  # type: ignore[no-untyped-call]
    macro_f1: Any = metrics.MacroF1()  # type: ignore[no-untyped-call]
    for true, said in checks:
        accuracy.update(true, said)
        macro_f1.update(true, said)
    table = accuracy.cm
    names = sorted({true for true, _ in checks})
    return _counted(table.total_true_positives, len(checks)) | {
        "accuracy": accuracy.get(),
        "macro_f1": macro_f1.get(),
        "per_class": {name: _counted(table.true_positives(name), table.support(name)) for name in names},
    }


def _counted(right: float, total: float) -> dict[str, Any]:
    interval = binomtest(int(right), int(total)).proportion_ci()
    return {"right": int(right), "total": int(total), "interval": [float(interval.low), float(interval.high)]}
