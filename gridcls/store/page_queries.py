"""What only the pages ask of the store."""

from gridcls.store.database import Store, from_row
from gridcls.store.labels import Label
from gridcls.store.mutes import Mute


def labels_of_incident(store: Store, incident: str) -> list[tuple[Label, int]]:
    """Oldest first. What one person said of several events at one time is given once, with their number."""
    rows = store.rows(
        """SELECT labels.*, min(labels.seq) AS first, count(DISTINCT item) AS events
           FROM events INDEXED BY events_by_incident CROSS JOIN labels ON item = events.id WHERE incident = ?
           GROUP BY verdict, labels.class, note, who, how, given_at / 60000000000 ORDER BY first""",
        [incident],
    )
    return [(from_row(Label, row), row["events"]) for row in rows]


def label_counts(store: Store, since_at: int, until_at: int) -> dict[str, int]:
    """By class, of the labels of the store's kind that were given in that time and still hold."""
    sql = """SELECT class, count(*) FROM current_labels
             WHERE signal_kind = ? AND verdict = 'class' AND given_at BETWEEN ? AND ?
             GROUP BY class ORDER BY 2 DESC, 1"""
    return dict(map(tuple, store.rows(sql, [store.kind_key, since_at, until_at])))


def mutes_during(store: Store, since_at: int, until_at: int) -> list[Mute]:
    """Those that have ended too. The last to end come first."""
    sql = "SELECT * FROM mutes WHERE until_at >= ? AND from_at <= ? ORDER BY until_at DESC, source"
    return [from_row(Mute, row) for row in store.rows(sql, [since_at, until_at])]


def lately_active(store: Store, started_before_ns: int, active_since_at: int, most: int) -> list[str]:
    """The ids of incidents with an event that has not closed, and of which the daemon has lately heard."""
    sql = """SELECT DISTINCT incident FROM events INDEXED BY events_by_activity
             CROSS JOIN incidents ON incidents.id = incident
             WHERE active_at > 0 AND active_at > ? AND state IN ('open', 'capped') AND first_ns < ? LIMIT ?"""
    return [row[0] for row in store.rows(sql, [active_since_at, started_before_ns, most])]
