"""Gives labels: one spelling for each class, and a record of who said what, when and how."""

import getpass
import unicodedata

from gridcls.config.review import MAX_CLASSES, class_problem
from gridcls.errors import UserError
from gridcls.labeling.review.signatures import signatures
from gridcls.records import Subject
from gridcls.signals.samples import NORMAL
from gridcls.store import captures, events, labels, review
from gridcls.store.database import Store
from gridcls.store.labels import Label, Verdict
from gridcls.store.renames import Renames

UNSURE = "unsure"
BAD_DATA = "bad data"
MAX_NOTE_LENGTH = 500

_VERDICTS: dict[str, Verdict] = {UNSURE: "unsure", BAD_DATA: "bad_data", "bad_data": "bad_data"}


def classes(store: Store) -> list[str]:
    """In the order of their keys: `normal`, the config's, then the rest by first use."""
    in_use = {name.casefold(): name for name in labels.classes_in_use(store)}
    names = {NORMAL: NORMAL}
    for name in [*map(Renames.of(store), map(tidy, store.settings.review.classes)), *in_use.values()]:
        # A spelling that labels already have outranks the config's, or one class would become two.
        names.setdefault(name.casefold(), in_use.get(name.casefold(), name))
    return list(names.values())


def interpret(word: str, known: list[str]) -> tuple[Verdict, str | None]:
    """What an operator means by a word. A new class is appended to `known`."""
    name = tidy(word)
    if verdict := _VERDICTS.get(name.casefold()):
        return verdict, None
    for spelling in known:
        if spelling.casefold() == name.casefold():
            return "class", spelling
    if problem := class_problem(name):
        raise UserError(f"That is no class: {problem}.")
    if len(known) >= MAX_CLASSES:
        raise UserError(
            f"{name!r} is one class too many ({MAX_CLASSES} at most). Use one of: {', '.join(known)}."
        )
    known.append(name)
    return "class", name


def give(
    store: Store,
    event: Subject,
    name: str,
    how: str,
    who: str | None = None,
    note: str = "",
    known: list[str] | None = None,
) -> Label:
    """`name` is a class, `unsure` or `bad data`. `known` saves reading `classes` for each of many labels."""
    if len(note) > MAX_NOTE_LENGTH:
        raise UserError(f"The note has {len(note)} characters. Shorten it to {MAX_NOTE_LENGTH}.")
    with store.transaction():
        verdict, spelling = interpret(name, classes(store) if known is None else known)
        label = _record(store, event, verdict, spelling, how, who, note)
        # The queue must know what has been answered, also where it never offered it.
        own = captures.store_of(store, event.id)
        if not review.signature_of(own, event.id) and (window := captures.window(own, event.id)) is not None:
            incident = events.incident_of(store, event.id)
            review.add(own, event.id, incident, False, signatures(window[None], own.settings)[0])
    return label


def withdraw(store: Store, event: Subject, how: str, who: str | None = None) -> None:
    _record(store, event, "withdrawn", None, how, who, "")


def restate(store: Store, label: Label, name: str, who: str | None) -> None:
    """Under its class's new name."""
    _record(store, label.span, "class", name, "rename", who, label.note)


def holding(store: Store, item: str) -> Label | None:
    """The label that holds for an item."""
    return next((label for label in labels.history(store, item)[-1:] if label.verdict != "withdrawn"), None)


def word(label: Label) -> str:
    """The label as an operator would say it."""
    return label.name or label.verdict.replace("_", " ")


def operator() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "operator"


def _record(
    store: Store, event: Subject, verdict: Verdict, name: str | None, how: str, who: str | None, note: str
) -> Label:
    span = event.id, event.source, event.start_ns, event.end_ns
    label = Label(*span, verdict, name, storable(who or operator())[:100], how, storable(note))
    labels.add(store, label)
    return label


def storable(text: str) -> str:
    # An argument that is not UTF-8 arrives with lone surrogates, which SQLite refuses.
    return text.encode(errors="replace").decode()


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())
