"""One operator's session: what is in front of them, and what each action does to the store.

An answer is committed before the next item is shown. The claim on that item shares its transaction, since
waiting for the disk is the slowest part of a move.
"""

from dataclasses import dataclass

from gridcls.errors import UserError
from gridcls.labeling import labels
from gridcls.labeling.review.queue import Pick, Queue
from gridcls.labeling.screen.item import ReviewItem, at_worst_source, load
from gridcls.store import events, review, versions
from gridcls.store.database import Store
from gridcls.store.labels import Label


@dataclass(frozen=True)
class QueueStatus:
    waiting: int
    right: int
    checked: int
    models: list[str]
    drifting: bool


@dataclass(frozen=True)
class _Step:
    pick: Pick
    changes: list[tuple[Label | None, Label]]  # each item's label before and after; empty for a skip


class ReviewSession:
    def __init__(self, store: Store, who: str | None = None) -> None:
        self.store, self.who = store, who
        store.set_cache_size(kibibytes=16_000)  # every move reads the whole queue
        self.queue = Queue(store)
        self.item: ReviewItem | None = None
        self.classes: list[str] = []
        self.answers = 0
        self.note = ""
        self.whole_incident = False
        self._steps: list[_Step] = []
        self.status = self.refresh_status()

    def refresh_status(self) -> QueueStatus:
        # Only ever appended to, so that no key changes its meaning under the operator's fingers.
        known = {name.casefold() for name in self.classes}
        self.classes += [name for name in labels.classes(self.store) if name.casefold() not in known]
        store = self.store
        models = list(versions.active_ids(store).values())
        drifting = any(own.fact("drift") for own in store.each_kind())
        self.status = QueueStatus(
            review.waiting_count(store), *review.running_accuracy(store), models, drifting
        )
        return self.status

    def advance(self) -> None:
        self._move_to(self.queue.next())

    def reload(self, step: int = 0) -> None:
        """Reads the item again, or the one that many further on in its incident."""
        if not (shown := self.item):
            return
        items = [event.id for event in shown.incident]
        items += [item for item in {shown.pick.item, shown.subject.id} if item not in items]
        item = items[(items.index(shown.subject.id) + step) % len(items)]
        self.item = load(self.store, shown.pick, item) or shown

    def keep_note(self, text: str) -> None:
        self.note = text.strip()

    def switch_scope(self) -> None:
        self.whole_incident = bool(self.item and self.item.incident_size > 1 and not self.whole_incident)

    def answer(self, word: str) -> str:
        """Returns what was done, in words."""
        if not (shown := self.item):
            return ""
        store = self.store
        with store.transaction():
            subjects = [shown.subject]
            if self.whole_incident:
                joined = events.select(store, events.Filter(incident=shown.pick.incident))
                subjects += [event for event in joined if event.id != shown.subject.id]
            known, changes = labels.classes(store), []
            for subject in subjects:
                how = (
                    "incident" if subject is not shown.subject else "blind" if shown.pick.blind else "screen"
                )
                before = labels.holding(store, subject.id)
                changes.append((before, labels.give(store, subject, word, how, self.who, self.note, known)))
            if shown.pick.blind and shown.event and shown.event.model:
                review.note_blind_check(store, shown.event.id, shown.event.name)
            following = self.queue.next()
        self._steps.append(_Step(shown.pick, changes))
        self.answers += 1
        self._move_to(following)
        where = f"{len(subjects)} events" if len(subjects) > 1 else shown.subject.source
        return f"Saved {labels.word(changes[0][1])} for {where}."

    def accept(self) -> str:
        if not self.item:
            return ""
        if not self.item.suggestion:
            raise UserError("There is no guess to accept. Press a class's key, or n for a new class.")
        return self.answer(self.item.suggestion)

    def skip(self) -> str:
        if not (shown := self.item):
            return ""
        if self.note:
            raise UserError("A note is saved only with an answer. Press x for unsure, or t to clear it.")
        with self.store.transaction():
            self.queue.skip(shown.pick)
            following = self.queue.next()
        self._steps.append(_Step(shown.pick, []))
        self._move_to(following)
        return "Skipped."

    def undo(self) -> str:
        """Steps back. Nothing is erased: what held before is recorded again."""
        if not self._steps:
            return "Nothing to undo."
        step, store, overruled = self._steps[-1], self.store, False
        with store.transaction():
            for before, given in step.changes:
                now, subject = labels.holding(store, given.item), given.span
                if now is None or now.given_at != given.given_at:
                    overruled = True
                elif before:
                    labels.give(store, subject, labels.word(before), "undo", self.who, before.note)
                else:
                    labels.withdraw(store, subject, "undo", self.who)
            if not step.changes:
                self.queue.skip(step.pick, undo=True)
            self.queue.hold(step.pick)
        self._steps.pop()
        self.answers -= bool(step.changes)
        self._move_to(step.pick)
        if overruled:
            return "Someone has answered this since, and their label stands."
        return f"Took back {labels.word(step.changes[0][1]) if step.changes else 'the skip'}."

    def close(self) -> None:
        self.queue.hold(None)

    def _move_to(self, pick: Pick | None) -> None:
        self.item, self.note, self.whole_incident = None, "", False
        while pick and not (
            loaded := load(self.store, at_worst_source(self.store, pick))
        ):  # retention has just dropped it
            self.queue.skipped.add(pick.incident)
            pick = self.queue.next()
        self.item = loaded if pick else None
        self.refresh_status()
