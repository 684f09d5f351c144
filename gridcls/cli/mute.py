"""`gridcls mute` and `gridcls unmute`."""

import difflib
import time
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Annotated

import typer

from gridcls.cli.common import ConfigPath, counted, err, out
from gridcls.cli.options import Author, author
from gridcls.config.load import DEFAULT_PATH, load
from gridcls.errors import UserError
from gridcls.labeling.labels import MAX_NOTE_LENGTH, storable
from gridcls.reports import times
from gridcls.signals.samples import SECOND
from gridcls.store import ids, mutes, paging, sources
from gridcls.store.database import Store
from gridcls.text import one_line

Names = Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Names, or patterns such as 'elm-*'.")]
_NAMED = 10


def mute(
    names: Names,
    length: Annotated[
        str, typer.Option("--for", metavar="DURATION", help="How long, such as 30m, 8h or 2d.")
    ],
    reason: Annotated[str, typer.Option(help="A reason, shown by `gridcls status`.")] = "",
    circuits: Annotated[bool, typer.Option(help="Also mute its further circuits, SOURCE/NAME.")] = True,
    who: Author = None,
    config: ConfigPath = DEFAULT_PATH,
) -> None:
    """Store a source's events without alerting, unless their incident also reaches another source."""
    if not SECOND <= (length_ns := times.duration_ns(length) or 0) <= mutes.LONGEST_NS:
        raise UserError(f"--for is {length[:80]!r}. Give a length from 1s to 366d, such as 30m, 8h or 2d.")
    if len(reason) > MAX_NOTE_LENGTH:
        raise UserError(f"--reason has {len(reason):,} characters. Keep it to {MAX_NOTE_LENGTH:,}.")
    with Store(load(config)) as store:
        known = {own.source for own in sources.totals(store) if own.source} | store.settings.sources.keys()
        for name in map(storable, names):
            if name not in known and name in (*ids.incidents(store, name), *ids.events(store, name)):
                raise UserError(
                    f"{name!r} is an id, and this takes a source's name. "
                    "`gridcls incidents ack ID` ends the alert of one incident."
                )
        now_ns = time.time_ns()
        given = [
            mutes.Mute(name, circuits, now_ns, now_ns + length_ns, storable(reason), author(who))
            for name in _matching(names, known)
        ]
        mutes.add(store, given, now_ns - paging.ACTIVE_NS)
    covered = {one.source: sorted(filter(one.covers, known)) for one in given}
    every = dict.fromkeys(name for own, found in covered.items() for name in found or [own])
    until = times.moment(now_ns + length_ns, store.settings.display.time_zone, "seconds")
    out.print(f"Muted {_listed(every)} until {until}.", soft_wrap=True)
    # It may be a source that is yet to be commissioned. A mistake errs on the side of paging.
    for name in (name for name, found in covered.items() if not found):
        like = [own for own in known if own.casefold() == name.casefold()]
        hint = "".join(
            f" Did you mean {own!r}?" for own in like[:1] or difflib.get_close_matches(name, known, 1)
        )
        err.print(f"No source {name!r} has been heard yet.{hint}", soft_wrap=True)


def unmute(names: Names, who: Author = None, config: ConfigPath = DEFAULT_PATH) -> None:
    """End a mute now. A condition that still holds then alerts."""
    with Store(load(config)) as store, store.transaction():
        in_force = {one.source for one in mutes.active(store, time.time_ns())}
        known = mutes.ever_muted(store) | {own.source for own in sources.totals(store) if own.source}
        chosen = _matching(names, known)
        mutes.end(store, chosen, author(who))
        for name in chosen:
            if other := mutes.of_source(store, name):
                raise UserError(f"{name!r} is muted with its device. Unmute {other.source!r} too.")
            if name not in known:
                raise UserError(f"No source {name!r} is muted. `gridcls status` lists those that are.")
        left = [one.source for one in mutes.active(store, time.time_ns())]
    ended = [name for name in chosen if name in in_force]
    out.print(
        f"Unmuted {_listed(ended)}." if ended else f"No mute held for {_listed(chosen)}.", soft_wrap=True
    )
    if circuits := [own for own in left if own.startswith(tuple(f"{name}/" for name in chosen))]:
        out.print(f"Still muted by their own names: {_listed(circuits)}.", soft_wrap=True)


def _matching(names: list[str], known: set[str]) -> list[str]:
    chosen: list[str] = []
    for name in map(storable, names):
        is_pattern = name not in known and bool(set(name) & set("*?["))
        if (
            not (found := sorted(own for own in known if fnmatchcase(own, name)) if is_pattern else [name])
            or not name
        ):
            raise UserError(f"No source matches {name!r}. `gridcls status --all` lists them.")
        chosen += found
    return list(dict.fromkeys(chosen))


def _listed(names: Collection[str]) -> str:
    return one_line(", ".join(names)) if len(names) <= _NAMED else counted(len(names), "source")
