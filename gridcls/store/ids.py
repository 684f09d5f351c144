"""The event or incident that a user means by an id, or by the start of one."""

from gridcls.errors import UserError
from gridcls.store.database import Store

# An empty id, as from a shell variable that is not set, is the start of none.
_STARTS = "?1 != '' AND id >= ?1 AND id < ?1 || '~'"


def events(store: Store, start: str) -> list[str]:
    """Two at most."""
    return [row[0] for row in store.rows(f"SELECT id FROM events WHERE {_STARTS} LIMIT 2", [start])]


def incidents(store: Store, start: str) -> list[str]:
    """Two at most. An id that was merged leads to the incident that took it in."""
    sql = f"""SELECT id FROM incidents WHERE {_STARTS}
              UNION SELECT incident FROM merged_incidents WHERE {_STARTS} LIMIT 2"""
    return [row[0] for row in store.rows(sql, [start])]


def event(store: Store, start: str) -> str:
    if not (found := events(store, start)) and (others := incidents(store, start)):
        one = others[0] if len(others) == 1 else "ID"
        raise UserError(
            f"{start!r} is an incident's id, and this takes an event's. `gridcls incidents show {one}` shows "
            f"the incident, and `gridcls events --incident {one}` lists its events."
        )
    return _only(found, "event", start)


def incident(store: Store, start: str) -> str:
    if not (found := incidents(store, start)) and (others := events(store, start)):
        own = store.value("SELECT incident FROM events WHERE id = ?", others[:1])
        remedy = f"Its incident is {own}." if len(others) == 1 else "`gridcls incidents` lists those."
        raise UserError(f"{start!r} is an event's id, and this takes an incident's. {remedy}")
    return _only(found, "incident", start)


def _only(found: list[str], noun: str, start: str) -> str:
    if len(found) != 1:
        problem = f"Several {noun} ids start with" if found else f"No {noun} has the id"
        raise UserError(f"{problem} {start!r}. `gridcls {noun}s` lists them.")
    return found[0]
