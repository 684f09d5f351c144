-- NULL in the rows that are older than these columns, for which they are worked out when they are read.
ALTER TABLE events ADD COLUMN conditions TEXT;
ALTER TABLE events ADD COLUMN severity TEXT;
ALTER TABLE events ADD COLUMN lowest_pu REAL;
-- When the daemon last stored the event, or heard that its condition holds. 0 for what a replay found.
ALTER TABLE events ADD COLUMN active_at INTEGER NOT NULL DEFAULT 0;
CREATE INDEX events_by_activity ON events (active_at) WHERE active_at > 0;

-- One row for each time that an incident has paged, with the event and the kind of emergency.
CREATE TABLE escalations (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    incident TEXT NOT NULL,
    event TEXT NOT NULL,
    kind TEXT NOT NULL,
    onset_ns INTEGER NOT NULL,
    raised_at INTEGER NOT NULL
);
CREATE INDEX escalations_by_incident ON escalations (incident);
CREATE TRIGGER escalations_follow_incidents AFTER DELETE ON incidents BEGIN
    DELETE FROM escalations WHERE incident = OLD.id;
END;

-- The quantities that cannot be seen at the source, separated by commas; and when it was last seen whole.
ALTER TABLE sources ADD COLUMN blind_to TEXT NOT NULL DEFAULT '';
ALTER TABLE sources ADD COLUMN whole_at INTEGER NOT NULL DEFAULT 0;

-- A source counts as retired until it is next seen whole.
CREATE TABLE retirements (source TEXT PRIMARY KEY, retired_at INTEGER NOT NULL) WITHOUT ROWID;
