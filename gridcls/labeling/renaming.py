"""Renames a class, or merges some into one. Each label gets a new record, so that its history stays."""

from collections.abc import Sequence

from gridcls.errors import UserError
from gridcls.labeling.labels import classes, interpret, restate, tidy
from gridcls.signals.samples import NORMAL, UNKNOWN
from gridcls.store import labels, renames, versions
from gridcls.store.database import Store


def rename(
    store: Store, olds: Sequence[str], new: str, merge: bool, who: str | None = None
) -> tuple[str, int]:
    """All or nothing. Returns the name as it is spelled, and how many labels were given it."""
    spellings = _spellings(store)
    former = {_existing(store, old, spellings) for old in olds}  # before the lock, since it can take seconds
    with store.transaction():
        others = [name for name in classes(store) if name not in former]
        taken = tidy(new).casefold() in map(str.casefold, others)
        verdict, name = interpret(new, others)
        if name is None:
            raise UserError(f"{verdict.replace('_', ' ')!r} is no class. Name what happened.")
        if taken and not merge and name in (NORMAL, *labels.classes_in_use(store)):
            raise UserError(f"{name!r} is a class already. `gridcls label merge` makes one class of both.")
        if not (former := former - {name}):
            raise UserError(f"That class is called {name!r} already.")
        changed = [label for label in labels.current(store) if label.name in former]
        for label in changed:
            restate(store, label, name, who)
        for old in sorted(former):
            renames.add(store, old, name)
    return name, len(changed)


def _spellings(store: Store) -> dict[str, str]:
    """Every class that a label or a model has. The labels' spelling comes last, and so wins."""
    renamed = renames.Renames.of(store)
    of_models = [name for version in versions.every(store) for name in version.manifest.classes]
    names = [*map(renamed, of_models + renames.named_by_models(store)), *classes(store)]
    return {name.casefold(): name for name in names if name != UNKNOWN}


def _of_base_models(store: Store) -> dict[str, str]:
    """They can be renamed before any event has had them."""
    from gridcls.model.base.pretrained import shipped

    kinds = [kind for kind in store.settings.kinds if kind != "generic" and store.settings.model.base]
    names = {renames.Renames.of(store)(name) for kind in kinds for name in shipped(kind).classes}
    return {name.casefold(): name for name in names - {UNKNOWN}}


def _existing(store: Store, word: str, spellings: dict[str, str]) -> str:
    folded = tidy(word).casefold()
    if (name := spellings.get(folded) or _of_base_models(store).get(folded)) is None:
        now = renames.Renames.of(store)(tidy(word))
        advice = (
            f"It is now {now!r}." if now != tidy(word) else f"There are: {', '.join(spellings.values())}."
        )
        raise UserError(f"There is no class {word!r}. {advice}")
    if name == NORMAL:
        raise UserError("`normal` stands for no event, and keeps its name. Correct labels with `label set`.")
    return name
