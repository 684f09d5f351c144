-- What may be offered to an operator, and what has been answered. Only the unanswered rows are ever trimmed.
CREATE TABLE review (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    item TEXT NOT NULL UNIQUE,
    incident TEXT NOT NULL,  -- the item itself, where it is no event
    blind INTEGER NOT NULL,  -- set aside for the random share, by chance alone
    answered INTEGER NOT NULL,
    skips INTEGER NOT NULL DEFAULT 0,
    -- The newest model's view, which may be newer than the event's own.
    model TEXT,
    best TEXT,
    margin REAL,
    novelty REAL,
    guess TEXT,
    nearest TEXT,
    sketch BLOB NOT NULL  -- little-endian float32
);
CREATE INDEX review_by_incident ON review (incident, answered);
CREATE INDEX review_by_state ON review (answered);
CREATE INDEX labels_by_class ON labels (class, seq);

-- An answer at one source settles the incident.
CREATE VIEW review_waiting AS
SELECT * FROM review AS entry WHERE answered = 0
AND NOT EXISTS (SELECT 1 FROM review WHERE incident = entry.incident AND answered = 1);

CREATE TRIGGER review_follows_labels AFTER INSERT ON labels BEGIN
    UPDATE review SET answered = NEW.verdict != 'withdrawn' WHERE item = NEW.item;
END;

CREATE TRIGGER review_follows_captures AFTER DELETE ON captures BEGIN
    DELETE FROM review WHERE item = OLD.item;
END;

-- What each open screen is showing, so that two operators are not asked the same thing.
CREATE TABLE claims (screen TEXT PRIMARY KEY, incident TEXT NOT NULL, expires_at INTEGER NOT NULL) WITHOUT ROWID;

-- The system's answer at the moment when an operator labelled the event without seeing it.
CREATE TABLE blind_checks (seq INTEGER PRIMARY KEY AUTOINCREMENT, item TEXT NOT NULL UNIQUE, class TEXT NOT NULL);

-- Where each imported row went, so that it goes there again whatever has been stored since.
CREATE TABLE imported_rows (
    source TEXT NOT NULL,
    start_ns INTEGER NOT NULL,
    item TEXT NOT NULL,
    PRIMARY KEY (source, start_ns)
) WITHOUT ROWID;
