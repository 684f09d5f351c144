-- Times are nanoseconds since 1970, UTC. Columns named *_at are wall-clock times; the rest are event times.

CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- The settings that events were found under, by the id in their trace.
CREATE TABLE configs (id TEXT PRIMARY KEY, settings TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE incidents (
    id TEXT PRIMARY KEY,
    area TEXT NOT NULL,
    first_ns INTEGER NOT NULL,
    last_ns INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX incidents_by_time ON incidents (area, first_ns);

CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    incident TEXT NOT NULL,
    source TEXT NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    state TEXT NOT NULL,
    class TEXT NOT NULL,
    confidence REAL NOT NULL,
    decided_by TEXT NOT NULL,
    rule_class TEXT,
    model TEXT,
    measures TEXT NOT NULL,
    guess TEXT NOT NULL,
    trace TEXT NOT NULL,
    backlog INTEGER NOT NULL,
    provisional INTEGER NOT NULL,
    stored_at INTEGER NOT NULL
);
CREATE INDEX events_by_time ON events (start_ns);
CREATE INDEX events_by_source ON events (source, start_ns);
CREATE INDEX events_by_incident ON events (incident);
CREATE INDEX events_open ON events (source) WHERE state = 'open';

-- Windows without an event.
CREATE TABLE samples (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    kind TEXT NOT NULL
);
CREATE INDEX samples_by_source ON samples (kind, source, seq);

-- `item` is the id of an event, a sample or a labelled span. Blobs are little-endian float32, row by row.
CREATE TABLE captures (
    item TEXT PRIMARY KEY,
    start_ns INTEGER NOT NULL,
    window BLOB NOT NULL,
    samples BLOB NOT NULL
);

-- Messages for the events topic that the broker has not yet confirmed.
CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL, body TEXT NOT NULL);

-- A run is one replay, or one partition since a worker started on it afresh.
CREATE TABLE sources (
    source TEXT NOT NULL,
    run TEXT NOT NULL,
    partition TEXT,
    first_ns INTEGER NOT NULL,
    last_ns INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    windows INTEGER NOT NULL,
    de_energised INTEGER NOT NULL,
    problems TEXT NOT NULL,
    seen_at INTEGER NOT NULL,
    PRIMARY KEY (source, run)
) WITHOUT ROWID;
