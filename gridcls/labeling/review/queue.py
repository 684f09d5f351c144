"""Chooses what an operator is asked next. It never prompts: the screen does.

A share of incidents is set aside by a hash of the id, before anything is known about them. Only chance
orders those, and the ranking never takes one, so the answers to them measure accuracy without its bias.
The rest are ranked within their kind of signal. Each kind has room of its own, and the kinds take turns.
"""

import hashlib
import uuid
from dataclasses import dataclass

import numpy as np

from gridcls.labeling.review import ranking
from gridcls.labeling.review.signatures import signatures
from gridcls.records import Finding
from gridcls.store import events, labels, review
from gridcls.store.database import Store
from gridcls.store.review import LatestGuess, QueueEntry


@dataclass(frozen=True)
class Pick:
    item: str
    incident: str
    reason: str
    blind: bool = False


def offer(store: Store, findings: list[Finding]) -> None:
    """Lets stored events into the queue. Offering one again is harmless."""
    for own in store.each_kind():
        _offer(own, [finding for finding in findings if store.of_kind(finding.signal_kind) is own])


def _offer(store: Store, findings: list[Finding]) -> None:
    capacity, share = store.settings.review.capacity, store.settings.review.random_share
    slack = capacity // 4  # trimming compares every pair, so it waits until there is a batch to trim
    with store.transaction():
        for first in range(0, len(findings), slack):
            batch = findings[first : first + slack]
            drawn = signatures(np.stack([finding.window for finding in batch]), store.settings)
            for event, signature in zip((finding.event for finding in batch), drawn, strict=True):
                incident = events.incident_of(store, event.id)
                review.add(store, event.id, incident, _chance(incident) < share, signature)
                if event.guess:
                    review.rescore(store, event.id, LatestGuess(event.model, event.guess))
            if review.unanswered_events(store) > capacity + slack:
                _trim(store)


class Queue:
    """One operator's way through the queue."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.skipped: set[str] = set()
        self._screen = uuid.uuid4().hex
        # From the labels, so that an operator who gives one a day serves every kind too.
        self._turns = sorted(store.each_kind(), key=labels.newest_seq)

    def next(self) -> Pick | None:
        """The best thing to ask now, which is then kept from other operators."""
        with self.store.transaction():
            for own in self._turns:
                _admit_doubts(own)
            pick = self._choose()
            self.hold(pick)
        return pick

    def hold(self, pick: Pick | None) -> None:
        review.claim(self.store, self._screen, pick.incident if pick else None)

    def skip(self, pick: Pick, undo: bool = False) -> None:
        """Not again until the screen is next opened, and then later than others."""
        review.skip(self.store, pick.incident, -1 if undo else 1)
        (self.skipped.discard if undo else self.skipped.add)(pick.incident)

    def _choose(self) -> Pick | None:
        taken = self.skipped | review.claimed(self.store, self._screen)
        waiting = {own: review.waiting(own) for own in self._turns}
        free = [(own, entry) for own in waiting for entry in waiting[own] if entry.incident not in taken]
        blind = [entry for _, entry in free if entry.blind]
        turn = next((own for own, entry in free if not entry.blind), None)
        if blind and (not turn or self._blind_is_due()):
            entry = min(blind, key=lambda one: (one.skips, _chance(one.incident), _chance(one.item)))
            return Pick(entry.item, entry.incident, "random", blind=True)
        if not turn:
            return None
        self._turns.sort(key=lambda own: own is turn)
        return _best(turn, waiting[turn], taken)

    def _blind_is_due(self) -> bool:
        """Counted over all sessions, or an operator who gives five labels a day would never get one."""
        hows = review.newest_hows(self.store, 99)
        return hows.count("blind") + 1 <= self.store.settings.review.random_share * (len(hows) + 1) + 1e-9


def _best(store: Store, entries: list[QueueEntry], taken: set[str]) -> Pick:
    ranked = [entry for entry in entries if not entry.blind and entry.incident not in taken]
    # What was skipped, or is on another screen, stands for its twins just as a label does.
    seen = [(answer.name, answer.signature) for answer in review.answered(store)]
    seen += [(None, entry.signature) for entry in entries if entry.incident in taken]
    width = len(ranked[0].signature) // 4
    at, reason = ranking.best(
        ranked,
        review.stack([entry.signature for entry in ranked], width),
        review.stack([signature for _, signature in seen], width),
        [name for name, _ in seen],
    )
    return Pick(ranked[at].item, ranked[at].incident, reason)


def _admit_doubts(store: Store) -> None:
    if new := review.new_doubts(store):
        for item, signature in zip(new, signatures(np.stack([*new.values()]), store.settings), strict=True):
            review.add(store, item, item, False, signature)


def _trim(store: Store) -> None:
    """Doubtful windows are left alone: their number is already bounded."""
    review.remove_settled(store)
    settings = store.settings.review
    doubts = review.doubts(store)
    entries = [entry for entry in review.waiting(store) if entry.item not in doubts]

    # The random share is cut by age and chance alone, to one event for each of the newest incidents.
    drawn: dict[str, QueueEntry] = {}
    for entry in entries:
        if entry.blind and _chance(entry.item) <= _chance(drawn.get(entry.incident, entry).item):
            drawn[entry.incident] = entry
    room = max(1, round(settings.capacity * settings.random_share))
    kept = {entry.item for entry in list(drawn.values())[-room:]}
    review.remove(store, [entry.item for entry in entries if entry.blind and entry.item not in kept])

    ranked = [entry for entry in entries if not entry.blind]
    if (surplus := len(ranked) + len(kept) - settings.capacity) > 0:
        stacked = review.stack([entry.signature for entry in ranked], len(ranked[0].signature) // 4)
        review.remove(store, [ranked[row].item for row in ranking.redundant(stacked, surplus)])


def _chance(name: str) -> float:
    """Uniform in [0, 1), and the same on every host."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=6).digest()) / 2**48
