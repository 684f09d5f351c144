-- The stretches of time in which further events join it, as JSON, and their extent. NULL where none do.
ALTER TABLE incidents ADD COLUMN cover TEXT;
ALTER TABLE incidents ADD COLUMN from_ns INTEGER;
ALTER TABLE incidents ADD COLUMN until_ns INTEGER;
-- These two choose which id survives a merge: how loudly it has alerted, from 0 to 3, and its size.
ALTER TABLE incidents ADD COLUMN alerted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE incidents ADD COLUMN joined INTEGER NOT NULL DEFAULT 0;
-- The sources that kept another frequency, as JSON.
ALTER TABLE incidents ADD COLUMN island TEXT;
-- When the daemon last changed it, when it is next to be looked at, and a digest of its last message.
ALTER TABLE incidents ADD COLUMN changed_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE incidents ADD COLUMN due_at INTEGER;
ALTER TABLE incidents ADD COLUMN published TEXT;
-- As in that message, for its alert.
ALTER TABLE incidents ADD COLUMN class TEXT;
ALTER TABLE incidents ADD COLUMN severity TEXT;
ALTER TABLE incidents ADD COLUMN worst_source TEXT;

UPDATE incidents SET alerted = 3 WHERE id IN (SELECT incident FROM escalations);

CREATE INDEX incidents_by_start ON incidents (first_ns);
CREATE INDEX incidents_short ON incidents (area, from_ns, until_ns) WHERE until_ns - from_ns <= 120000000000;
CREATE INDEX incidents_long ON incidents (area, until_ns, from_ns) WHERE until_ns - from_ns > 120000000000;
CREATE INDEX incidents_due ON incidents (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX incidents_with_island ON incidents (changed_at) WHERE island IS NOT NULL;

-- An id that has been shown or published keeps leading to the incident that took it in.
CREATE TABLE merged_incidents (id TEXT PRIMARY KEY, incident TEXT NOT NULL) WITHOUT ROWID;
CREATE INDEX merged_incidents_by_incident ON merged_incidents (incident);
CREATE TRIGGER merged_incidents_follow_incidents AFTER DELETE ON incidents BEGIN
    DELETE FROM merged_incidents WHERE incident = OLD.id;
END;

-- For the incidents topic: each incident's newest message, until the broker has confirmed it.
CREATE TABLE incident_outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, body TEXT NOT NULL);

CREATE TRIGGER incidents_follow_labels AFTER INSERT ON labels BEGIN
    UPDATE incidents SET due_at = 0
    WHERE changed_at > 0 AND id = (SELECT incident FROM events WHERE id = NEW.item);
END;
