"""Puts each event into its incident, and merges the incidents that an event links.

An incident's row holds all that its events cover, so joining costs the same however many events it has.
"""

import json
import sqlite3

import msgspec

from gridcls.incidents import links
from gridcls.incidents.links import Cover
from gridcls.records import Event
from gridcls.signals.samples import SECOND, stable_id
from gridcls.store import events, incident_updates, mutes, outbox, paging
from gridcls.store.database import Store

_SHORT_NS = 120 * SECOND  # as in the two indexes on an incident's extent
_NEIGHBOURS = 4  # of a source's events on either side, among which the next shot of a recloser is looked for


def join(store: Store, event: Event, rate_hz: float | None = None) -> str:
    """The incident of a new event, or of one that has grown. `rate_hz` is that of its source."""
    area = store.settings.source(event.source).area
    if window := store.settings.incidents.fixed_window:
        return event.incident or _join_by_onset(store, area, event.start_ns, *window)
    covered = _cover(store, event, rate_hz)
    linked = _overlapping(store, area, covered) | _other_shots(store, event)
    if event.incident:
        linked.add(event.incident)
    incident = _merge(store, linked) if linked else _new_id(store, area, event.start_ns, SECOND)
    _add_onset(store, incident, area, event.start_ns, is_new=not event.incident)
    _add_cover(store, incident, covered)
    return incident


def go_on(store: Store, event_id: str, now_ns: int) -> None:
    """Takes note that an event is still under way, so that what overlaps it need not wait for its end."""
    event = events.get(store, event_id)
    if not (event and event.incident) or store.settings.incidents.fixed_window:
        return
    if covered := links.cover_so_far(event, now_ns):
        area = store.settings.source(event.source).area
        _add_cover(store, _merge(store, _overlapping(store, area, covered) | {event.incident}), covered)


def refit(store: Store, incident: str) -> None:
    """After events were taken out of it. An incident with none left is dropped."""
    covered: Cover = {}
    onsets: list[int] = []
    for event in events.all_of_incident(store, incident):
        covered = links.union(covered, _cover(store, event, None))
        onsets = [min([event.start_ns, *onsets]), max([event.start_ns, *onsets])]
    if not onsets:
        store.execute("DELETE FROM incidents WHERE id = ?", [incident])
        return
    store.execute(
        "UPDATE incidents SET first_ns = ?, last_ns = ?, cover = NULL WHERE id = ?", [*onsets, incident]
    )
    _add_cover(store, incident, covered)


def is_empty(store: Store, incident: str) -> bool:
    return not store.value("SELECT 1 FROM events WHERE incident = ?", [incident])


def _cover(store: Store, event: Event, rate_hz: float | None) -> Cover:
    settings = store.settings
    rate_hz = rate_hz or settings.source(event.source).sample_rate_hz or settings.signal.sample_rate_hz
    return links.cover(event, settings.incidents.clock_tolerance_s, rate_hz)


def _decoded(text: str | None) -> Cover:
    return msgspec.json.decode(text or "{}", type=Cover)


def _overlapping(store: Store, area: str, covered: Cover) -> set[str]:
    # Events come in any order, since sources lag and files are sorted by source.
    first_ns, last_ns = links.extent(covered)
    meets = "area = :area AND from_ns <= :last AND until_ns >= :first AND until_ns - from_ns"
    rows = store.rows(
        f"""SELECT id, cover FROM incidents INDEXED BY incidents_short
            WHERE {meets} <= {_SHORT_NS} AND from_ns >= :first - {_SHORT_NS} UNION ALL
            SELECT id, cover FROM incidents INDEXED BY incidents_long WHERE {meets} > {_SHORT_NS}""",
        {"area": area, "first": first_ns, "last": last_ns},
    )
    return {incident for incident, text in rows if links.overlap(covered, _decoded(text))}


def _other_shots(store: Store, event: Event) -> set[str]:
    if not links.may_be_a_shot(event):
        return set()
    earlier, later = events.around(store, event, _NEIGHBOURS)
    shots = [other for other in earlier if links.is_reclose(other, event)]
    shots += [other for other in later if links.is_reclose(event, other)]
    return {other.incident for other in shots if other.incident}


def _new_id(store: Store, area: str, onset_ns: int, grain_ns: int) -> str:
    """Rounded, so that it seldom depends on which source's event came first."""
    onset_ns = onset_ns // grain_ns * grain_ns
    while _is_taken(store, incident := stable_id("i", area, onset_ns)):
        onset_ns += 1
    return incident


def _is_taken(store: Store, incident: str) -> bool:
    sql = "SELECT 1 FROM incidents WHERE id = ?1 UNION ALL SELECT 1 FROM merged_incidents WHERE id = ?1"
    return bool(store.value(sql, [incident]))


def _add_onset(store: Store, incident: str, area: str, onset_ns: int, is_new: bool) -> None:
    store.execute(
        """INSERT INTO incidents (id, area, first_ns, last_ns, joined) VALUES (?1, ?2, ?3, ?3, 1)
           ON CONFLICT (id) DO UPDATE
           SET first_ns = min(first_ns, ?3), last_ns = max(last_ns, ?3), joined = joined + ?4""",
        [incident, area, onset_ns, is_new],
    )


def _add_cover(store: Store, incident: str, more: Cover) -> None:
    before = _decoded(store.value("SELECT cover FROM incidents WHERE id = ?", [incident]))
    if (covered := links.union(before, more)) != before:
        store.execute(
            "UPDATE incidents SET cover = ?, from_ns = ?, until_ns = ? WHERE id = ?",
            [msgspec.json.encode(covered).decode(), *links.extent(covered), incident],
        )


def _merge(store: Store, linked: set[str]) -> str:
    """The id that has alerted loudest survives, so that no page is repeated. Then the largest does."""
    if len(linked) == 1:
        return next(iter(linked))
    rows = [row for one in linked for row in store.rows("SELECT * FROM incidents WHERE id = ?", [one])]
    loud = {row["id"]: row["alerted"] * (not mutes.silences(store, row["id"])) for row in rows}
    rows.sort(key=lambda row: (-loud[row["id"]], -row["joined"], row["first_ns"], row["id"]))
    for row in rows[1:]:
        _absorb(store, rows[0]["id"], row)
    return str(rows[0]["id"])


def _absorb(store: Store, into: str, row: sqlite3.Row) -> None:
    values = dict(row) | {"into": into}
    for event in events.where(store, "incident = ? AND active_at > 0", [row["id"]]):
        outbox.add(store, event.id, json.dumps(event.to_json() | {"incident": into}))
    if mutes.silences(store, row["id"]):  # its pages never went out, so the other has yet to tell of them
        paging.renew(store, row["id"])
    for sql in (
        "UPDATE events SET incident = :into WHERE incident = :id",
        # Whether an incident is shown blind goes by its id.
        """UPDATE review SET incident = :into,
               blind = coalesce((SELECT blind FROM review WHERE incident = :into LIMIT 1), blind)
           WHERE incident = :id""",
        "UPDATE claims SET incident = :into WHERE incident = :id",
        "UPDATE merged_incidents SET incident = :into WHERE incident = :id",
        "INSERT INTO merged_incidents VALUES (:id, :into)",
        """UPDATE incidents SET first_ns = min(first_ns, :first_ns), last_ns = max(last_ns, :last_ns),
               joined = joined + :joined, island = coalesce(island, :island),
               changed_at = max(changed_at, :changed_at), alerted = max(alerted, :alerted)
           WHERE id = :into""",
        """UPDATE incidents SET acknowledged_by = :acknowledged_by, acknowledged_at = :acknowledged_at
           WHERE id = :into AND acknowledged_by IS NULL AND alerted <= :alerted""",
    ):
        store.execute(sql, values)
    _add_cover(store, into, _decoded(row["cover"]))
    paging.hand_over(store, row["id"], into)
    incident_updates.note_merge(store, row, into)
    store.execute("DELETE FROM incidents WHERE id = ?", [row["id"]])


def _join_by_onset(store: Store, area: str, onset_ns: int, gap_s: float, longest_s: float) -> str:
    """The nearest incident that can take this onset, or a new one. These are never merged."""
    gap_ns, longest_ns = round(gap_s * SECOND), round(longest_s * SECOND)
    incident: str | None = store.value(
        """SELECT id FROM incidents
           WHERE area = :area AND first_ns BETWEEN :at - :longest AND :at + :gap
           AND last_ns + :gap >= :at AND last_ns - :at <= :longest
           ORDER BY max(first_ns - :at, :at - last_ns, 0), first_ns LIMIT 1""",
        {"area": area, "at": onset_ns, "gap": gap_ns, "longest": longest_ns},
    )
    incident = incident or _new_id(store, area, onset_ns, max(1, min(SECOND, gap_ns, longest_ns)))
    _add_onset(store, incident, area, onset_ns, is_new=True)
    return incident
