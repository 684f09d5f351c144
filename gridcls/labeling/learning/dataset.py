"""Gathers from the store what one training learns from and is judged on. Every part is bounded."""

import hashlib
import itertools
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcls.signals.samples import NORMAL, SECOND, Floats
from gridcls.signals.windows import is_whole
from gridcls.store import events, labels, pool, quiet_windows
from gridcls.store.database import Store
from gridcls.store.labels import Example

UNLABELLED = -1
MAX_LABELS = 2000
# One key can label an incident at every source. More views than this add cost and no evidence.
MAX_PER_INCIDENT = 8
MAX_PRESUMED = 120
MAX_UNLABELLED = 400


@dataclass(frozen=True)
class Row:
    item: str
    window: Floats
    target: str | int
    weight: float
    group: str


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]  # oldest first
    rest: list[Row]  # presumed normal, then unlabelled
    quiet: list[Floats]  # never trained on
    labels_seq: int  # the newest label of any kind when this was read

    @property
    def seed(self) -> int:
        """The same for the same labels, in whatever order they were given."""
        named = sorted((example.label.item, example.name) for example in self.examples)
        return int.from_bytes(hashlib.blake2b(repr(named).encode(), digest_size=4).digest()) >> 1

    def rows(self, without: Collection[str] = ()) -> list[Row]:
        """What to fit on, leaving out some incidents whole, their unlabelled events included."""
        ordered = sorted(self.examples, key=lambda example: example.label.item)
        labelled = [Row(e.label.item, e.window, e.name, 1.0, e.group) for e in ordered]
        return [row for row in labelled + self.rest if row.group not in without]


def arrays(rows: list[Row]) -> tuple[Floats, NDArray[Any], NDArray[np.float64], NDArray[np.str_]]:
    """X, y, sample_weight and groups, as the classifier takes them."""
    return (
        np.stack([row.window for row in rows]),
        np.array([row.target for row in rows], dtype=object),
        np.array([row.weight for row in rows]),
        np.array([row.group for row in rows]),
    )


def is_held_out(item: str) -> bool:
    """Whether a quiet window is kept for the gate. It goes by the id, so no version ever learns from it."""
    return zlib.crc32(item.encode()) % 4 == 0


def labelled(store: Store) -> list[Example]:
    """Oldest first. Over the bound, each class keeps its newest in turn, so that rare ones stay whole."""
    views: Counter[tuple[str, str]] = Counter()
    by_class = defaultdict(list)
    for example in reversed(
        by_incident([one for one in labels.examples(store) if is_whole(one.window)], store)
    ):
        views[example.group, example.name] += 1
        if views[example.group, example.name] <= MAX_PER_INCIDENT:
            by_class[example.name].append(example)
    turns = (example for turn in itertools.zip_longest(*by_class.values()) for example in turn if example)
    return sorted(itertools.islice(turns, MAX_LABELS), key=lambda example: example.label.seq)


def by_incident(examples: list[Example], store: Store) -> list[Example]:
    """An imported label may have no stored event, and so no incident. It joins what began with it nearby."""
    settings = store.settings
    reach_ns = round(max(settings.window_s, settings.incidents.clock_tolerance_s) * SECOND)
    together: list[list[Example]] = []
    newest: dict[str, list[Example]] = {}  # of each area
    for example in sorted(examples, key=lambda one: (one.label.start_ns, one.label.item)):
        area = settings.source(example.label.source).area
        if area not in newest or example.label.start_ns - newest[area][0].label.start_ns > reach_ns:
            together.append([])
            newest[area] = together[-1]
        newest[area].append(example)
    groups: dict[str, str] = {}
    for members in together:
        # What one source alone has are disturbances one after the other.
        if len({one.label.source for one in members}) > 1:
            first = next((one for one in members if one.group != one.label.item), members[0])
            groups |= {one.group: first.group for one in members if one.group == one.label.item}
    return [replace(example, group=groups.get(example.group, example.group)) for example in examples]


def held_out_quiet(store: Store) -> list[Floats]:
    return [sample.window for sample in quiet_windows.unlabelled(store, "quiet") if is_held_out(sample.id)]


def gather(store: Store) -> Dataset:
    # Read first: a label that comes while this runs then counts as new next time too.
    labels_seq = labels.newest_seq(store)
    examples = [example for example in labelled(store) if example.label.seq <= labels_seq]
    quiet = quiet_windows.unlabelled(store, "quiet")
    presumed = _spread([sample for sample in quiet if not is_held_out(sample.id)], MAX_PRESUMED)
    weight = store.settings.learning.normal_weight
    rest = {sample.id: Row(sample.id, sample.window, NORMAL, weight, sample.id) for sample in presumed}
    for row in _unlabelled(store):
        rest.setdefault(row.item, row)
    held_out = [sample.window for sample in quiet if is_held_out(sample.id)]
    return Dataset(examples, list(rest.values()), held_out, labels_seq)


def _unlabelled(store: Store) -> list[Row]:
    """The newest events and the pool, less whatever a label of any kind covers."""
    rows = {
        item: Row(item, window, UNLABELLED, 1.0, incident)
        for item, incident, window in labels.unlabelled_events(store, MAX_UNLABELLED)
    }
    for entry in pool.entries(store):
        if entry.name != NORMAL and entry.item not in rows:
            incident = events.incident_of(store, entry.item)
            rows[entry.item] = Row(entry.item, entry.window, UNLABELLED, 1.0, incident)
    whole = [row for row in rows.values() if is_whole(row.window)]
    return _spread(sorted(whole, key=lambda row: row.item), MAX_UNLABELLED)


def _spread(items: Sequence[Any], most: int) -> list[Any]:
    """At most `most`, evenly spaced."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
