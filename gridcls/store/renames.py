"""Classes that were renamed or merged into another, and the names that they go by now.

No model is rewritten. A version, or the base model, answers in the names that it learned, and its answers are
translated here. So a rename holds at once, and through a rollback.
"""

import glob
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Self

from gridcls.config.alerts import Severity
from gridcls.records import Event, Guess
from gridcls.signals.samples import NORMAL, UNKNOWN
from gridcls.store import labels
from gridcls.store.database import Store

_FACT = "renamed"


class Renames:
    def __init__(self, names: dict[str, str] | None = None) -> None:
        self.names = names or {}  # from each former name
        self._folded = {old.casefold(): new for old, new in self.names.items()}

    @classmethod
    def of(cls, store: Store) -> Self:
        """Without the former names that an operator has since given to an item again."""
        if not (names := store.fact(_FACT)):
            return cls()
        in_use = {name.casefold(): name for name in labels.classes_in_use(store)}
        return cls({old: new for old, new in names.items() if in_use.get(old.casefold(), new) == new})

    def __call__(self, name: str) -> str:
        return self._folded.get(name.casefold(), name)

    def guess(self, guess: Guess) -> Guess:
        proba: dict[str, float] = {}
        for name, share in guess.proba.items():
            proba[self(name)] = proba.get(self(name), 0.0) + share
        return replace(guess, proba=proba)

    def event(self, event: Event) -> Event:
        """A rule's class is no model's answer, and stays."""
        if not self.names:
            return event
        event = replace(event, guess=event.guess and self.guess(event.guess))
        if event.decided_by != "model":
            return event
        if (name := self(event.name)) != NORMAL:
            return replace(event, name=name)
        if event.rule_class:
            return replace(event, name=event.rule_class, confidence=1.0, decided_by="rule")
        return replace(event, name=UNKNOWN, confidence=0.0)

    def severity(self, limits: Severity) -> Severity:
        """A class matches the patterns that any of its former names did, so that no rename silences it."""
        for level in ("critical", "warning") if self.names else ():
            patterns = getattr(limits, level)
            heirs = [new for old, new in self.names.items() if any(fnmatchcase(old, one) for one in patterns)]
            limits = limits.model_copy(update={level: [*patterns, *map(glob.escape, heirs)]})
        return limits


def add(store: Store, old: str, new: str) -> None:
    """Notes the new name, and gives it to what a model has named. The caller renames the labels."""
    names = {former: new if now == old else now for former, now in (store.fact(_FACT) or {}).items()}
    names = {former: now for former, now in names.items() if former.casefold() != new.casefold()}
    store.set_fact(_FACT, names | {old: new})
    named, values = "decided_by = 'model' AND class = :old", {"old": old, "new": new}
    # A stored event's guess stays as the model gave it, for the audit.
    to_rule = """class = coalesce(rule_class, 'unknown'), confidence = rule_class IS NOT NULL,
                 decided_by = CASE WHEN rule_class IS NULL THEN 'model' ELSE 'rule' END"""
    for sql in (
        f"UPDATE events SET {to_rule if new == NORMAL else 'class = :new'} WHERE {named}",
        "UPDATE incidents SET due_at = 0 WHERE changed_at > 0 AND class = :old",
        "UPDATE review SET best = :new WHERE best = :old",
        "UPDATE blind_checks SET class = :new WHERE class = :old",
        # `normal` is pooled from quiet windows alone.
        f"{'DELETE FROM pool' if new == NORMAL else 'UPDATE pool SET class = :new'} WHERE class = :old",
    ):
        store.execute(sql, values)


def named_by_models(store: Store) -> list[str]:
    return [row[0] for row in store.rows("SELECT DISTINCT class FROM events WHERE decided_by = 'model'")]
