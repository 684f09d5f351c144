"""Turns the rows of a labels file or an outage log into labels.

A row goes to the first of these that it finds: what it went to before, the nearest stored event, the
recording, a stored capture that covers it. No two rows go to the same event.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gridcls.config.settings import MIN_WINDOW_SAMPLES, Settings
from gridcls.errors import UserError
from gridcls.labeling.labels import classes, give, holding, interpret, tidy
from gridcls.records import Capture, Cut, ItemSpan
from gridcls.signals.common_form import CommonForm
from gridcls.signals.samples import NORMAL, SECOND, Floats, Span, iso, stable_id
from gridcls.signals.signal import Signal
from gridcls.signals.windows import anchored, is_whole, lead
from gridcls.store import captures, events, labels, onsets
from gridcls.store.database import Store
from gridcls.store.renames import Renames

HOW = "import"
NEAREST = 8  # candidates kept for each row, in case nearer rows take some

Cutter = Callable[[list[Span], Settings, int], Sequence[Cut | None]]  # within so many nanoseconds


@dataclass
class ImportResult:
    added: int = 0
    unchanged: int = 0
    corrected: int = 0  # an operator has answered otherwise since this row was imported, and that stands
    without_event: int = 0  # cut at the row's own start
    without_samples: int = 0  # labelled, but retention had dropped the capture
    unmatched: list[tuple[Span, str]] = field(default_factory=list)  # with the reason


def usual_tolerance_ns(settings: Settings) -> int:
    """Half a window: the model would see much the same signal."""
    return round(settings.window_s / 2 * SECOND)


def import_spans(
    store: Store,
    spans: Sequence[Span],
    tolerance_ns: int | None = None,
    who: str | None = None,
    cut: Cutter | None = None,
) -> ImportResult:
    """All or nothing. `cut` takes spans out of a recording. By default each kind has its own tolerance."""
    outcome = ImportResult()
    renamed = Renames.of(store)
    rows = _distinct([_renamed(span, renamed) for span in spans], classes(store), outcome)
    targets, refusals = _match(store, rows, tolerance_ns)

    # Cutting can take minutes, so it is done before the store is locked.
    wanting = [row for row in rows if row not in targets or not captures.exists(store, targets[row].id)]
    pieces = _cut(store, wanting, cut, tolerance_ns) if cut and wanting else {}
    taken = {target.id for target in targets.values()}
    for row in wanting:
        if row in targets or row in refusals:
            continue
        piece = pieces[row] = pieces.get(row) or _from_capture(store, row)
        if piece is None or _is_guesswork(store, row, piece, tolerance_ns):
            refusals[row] = _why_not(store, row, cut is not None)
        elif piece.item in taken:
            refusals[row] = f"another row has its event, {piece.item}"
        else:
            taken.add(piece.item)
            own = ItemSpan(piece.item, piece.source, row.start_ns, row.end_ns)
            targets[row] = events.item_span(store, piece.item) or own

    with store.transaction():
        known = classes(store)
        for row in rows:
            if row in targets:
                _apply(store, row, targets[row], pieces.get(row), who, known, outcome)
            else:
                outcome.unmatched.append((row, refusals[row]))
    return outcome


def import_cuts(store: Store, cuts: Mapping[Span, Cut | str], who: str | None) -> ImportResult:
    """All or nothing, of rows that bring their samples, or else the reason why those are of no use here."""
    outcome, renamed = ImportResult(), Renames.of(store)
    pieces = {_renamed(row, renamed): piece for row, piece in cuts.items()}
    with store.transaction():
        known = classes(store)
        for row in _distinct(list(pieces), list(known), outcome):
            if isinstance(piece := pieces[row], str):
                outcome.unmatched.append((row, piece))
            else:
                own = ItemSpan(piece.item, piece.source, row.start_ns, row.end_ns)
                _apply(store, row, events.item_span(store, piece.item) or own, piece, who, known, outcome)
    outcome.without_event = 0  # none was cut here
    return outcome


def _renamed(row: Span, renamed: Renames) -> Span:
    """A log may be older than a class's name."""
    return replace(row, label=renamed(tidy(row.label))) if renamed.names else row


def _distinct(spans: Sequence[Span], known: list[str], outcome: ImportResult) -> list[Span]:
    """Checks every class name before anything is stored, and sets repeated rows aside."""
    first: dict[tuple[str, int], Span] = {}
    problems: dict[str, str] = {}
    for span in spans:
        try:
            meaning = interpret(span.label, known)
        except UserError as error:
            problems.setdefault(span.label, f"  at {iso(span.start_ns)}: {error}")
            continue
        earlier = first.get((span.source, span.start_ns))
        if earlier is None:
            first[span.source, span.start_ns] = span
        elif interpret(earlier.label, known) == meaning:
            outcome.unchanged += 1
        else:
            outcome.unmatched.append((span, f"an earlier row calls the same moment {earlier.label!r}"))
    if problems:
        raise UserError(
            "Nothing was imported. Correct these labels:\n" + "\n".join([*problems.values()][:10])
        )
    return list(first.values())


def _match(
    store: Store, rows: list[Span], tolerance_ns: int | None
) -> tuple[dict[Span, ItemSpan], dict[Span, str]]:
    """The closest pairs are joined first, so the order of the rows does not matter."""
    targets: dict[Span, ItemSpan] = {}
    pairs = []
    for row in rows:
        earlier = labels.imported_item(store, row)
        if earlier and (target := events.item_span(store, earlier)):
            pairs.append((-1, row, target))
        else:
            pairs += [
                (abs(near.start_ns - row.start_ns), row, near) for near in _near(store, row, tolerance_ns)
            ]
    taken = set()
    refusals: dict[Span, str] = {}
    for _, row, target in sorted(pairs, key=lambda pair: (pair[0], pair[1].start_ns, pair[1].source)):
        if row in targets:
            continue
        if target.id in taken:
            refusals.setdefault(row, f"a nearer row has its event, {target.id}")
        else:
            targets[row] = target
            taken.add(target.id)
    return targets, refusals


def _near(store: Store, row: Span, tolerance_ns: int | None) -> list[ItemSpan]:
    """Events, and spans that are labelled without being one."""

    def reach(of_kind: Store) -> int:
        # A microsecond more, since exported times are rounded to one.
        return (usual_tolerance_ns(of_kind.settings) if tolerance_ns is None else tolerance_ns) + 1000

    reach_ns = max(map(reach, store.each_kind()))
    found = [
        ItemSpan(near.id, near.source, near.start_ns, near.end_ns)
        for near in onsets.nearest(store, row.source, row.start_ns, reach_ns, NEAREST)
    ]
    found += [label.span for label in labels.without_event(store, row.source, row.start_ns, reach_ns)]
    found = [
        one for one in found if abs(one.start_ns - row.start_ns) <= reach(captures.store_of(store, one.id))
    ]
    return sorted(found, key=lambda near: (abs(near.start_ns - row.start_ns), near.id))[:NEAREST]


def _cut(store: Store, rows: list[Span], cut: Cutter, tolerance_ns: int | None) -> dict[Span, Cut | None]:
    """Only the recording tells a row's kind, so those of a further kind are cut again with its tolerance."""
    pieces: dict[Span, Cut | None] = {}
    for own in store.each_kind() if tolerance_ns is None else [store]:
        if own is not store:
            rows = [row for row, piece in pieces.items() if piece and piece.signal_kind == own.kind]
        if rows:
            reach_ns = usual_tolerance_ns(own.settings) if tolerance_ns is None else tolerance_ns
            pieces |= zip(rows, cut(rows, store.settings, reach_ns), strict=True)
    return pieces


def _is_guesswork(store: Store, row: Span, piece: Cut, tolerance_ns: int | None) -> bool:
    """Cut at its own start, a row that is off by more than a window would teach quiet signal as a fault."""
    vague = (tolerance_ns or 0) > 2 * usual_tolerance_ns(store.of_kind(piece.signal_kind).settings)
    return vague and piece.item == _own_id(row) and row.label.casefold() != NORMAL


def _own_id(row: Span) -> str:
    """The id of a span at which there is no event."""
    return stable_id("s", row.source, row.start_ns)


def _from_capture(store: Store, row: Span) -> Cut | None:
    """A window from the capture of an event on either side, if one has the signal around the row's start."""
    for near in onsets.either_side(store, row.source, row.start_ns):
        if near.source != row.source or not (capture := captures.load(store, near.id)):
            continue
        if (window := window_at(store, capture, capture.signal, row.start_ns)) is not None:
            return Cut(_own_id(row), row.source, window, capture, capture.signal.kind)
    return None


def window_at(store: Store, capture: Capture, own: Signal, onset_ns: int) -> Floats | None:
    """The model's window on that onset, if the capture has enough of it."""
    common = store.of_kind(own.kind).settings
    length = max(MIN_WINDOW_SAMPLES, captures.window_samples(store, own))
    onset = round((onset_ns - capture.start_ns) / SECOND * own.sample_rate_hz)
    if not 0 <= onset <= len(capture.values) - lead(length) or length > 2 * len(capture.values):
        return None
    form = CommonForm(own, length, Signal.of(common), common.window_samples)
    window: Floats = form(anchored(capture.values, onset, length)[None])[0]
    return window if is_whole(window) else None


def _why_not(store: Store, row: Span, tried_recording: bool) -> str:
    beside = onsets.either_side(store, row.source, row.start_ns)
    if offsets := [(near.start_ns - row.start_ns) / SECOND for near in beside]:
        offset = min(offsets, key=abs)
        reason = f"the nearest event starts {abs(offset):.6g} s {'later' if offset > 0 else 'earlier'}"
    else:
        reason = "no event is stored" + (" for this source" if row.source else "")
    return reason + (", and the recording has nothing that fits" if tried_recording else "")


def _apply(
    store: Store,
    row: Span,
    target: ItemSpan,
    piece: Cut | None,
    who: str | None,
    known: list[str],
    outcome: ImportResult,
) -> None:
    if piece and not captures.exists(store, target.id):
        captures.save(store.of_kind(piece.signal_kind), target.id, piece.window, piece.capture)
    labels.note_import(store, row, target.id)
    meaning = interpret(row.label, known)
    now = holding(store, target.id)
    imported = [label for label in labels.history(store, target.id) if label.how == HOW]
    renamed = Renames.of(store) if imported else Renames()
    if now and (now.verdict, now.name) == meaning:
        outcome.unchanged += 1
    elif imported and (imported[-1].verdict, (name := imported[-1].name) and renamed(name)) == meaning:
        outcome.corrected += 1
    else:
        give(store, target, row.label, HOW, who, known=known)
        outcome.added += 1
    outcome.without_event += target.id == _own_id(row)
    outcome.without_samples += not captures.exists(store, target.id)
