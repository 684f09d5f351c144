-- Each mute that was given, also once it has ended. With `circuits`, it covers every source under "SOURCE/".
CREATE TABLE mutes (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    circuits INTEGER NOT NULL,
    from_at INTEGER NOT NULL,
    until_at INTEGER NOT NULL,
    reason TEXT NOT NULL,
    who TEXT NOT NULL,
    ended_by TEXT
);
CREATE INDEX mutes_by_source ON mutes (source, until_at);

-- An incident alerts unless all its events are muted.
ALTER TABLE events ADD COLUMN muted INTEGER NOT NULL DEFAULT 0;

-- Both are NULL again once it gets worse.
ALTER TABLE incidents ADD COLUMN acknowledged_by TEXT;
ALTER TABLE incidents ADD COLUMN acknowledged_at INTEGER;
-- As in its last message, as JSON, for its alert.
ALTER TABLE incidents ADD COLUMN measures TEXT;
