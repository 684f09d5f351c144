-- `signal_kind` is the kind of signal whose model a row belongs to. It is empty for that of [signal].
ALTER TABLE captures ADD COLUMN signal_kind TEXT NOT NULL DEFAULT '';
ALTER TABLE samples ADD COLUMN signal_kind TEXT NOT NULL DEFAULT '';
ALTER TABLE labels ADD COLUMN signal_kind TEXT NOT NULL DEFAULT '';
ALTER TABLE review ADD COLUMN signal_kind TEXT NOT NULL DEFAULT '';
ALTER TABLE pool ADD COLUMN signal_kind TEXT NOT NULL DEFAULT '';
ALTER TABLE versions ADD COLUMN signal_kind TEXT NOT NULL DEFAULT '';
ALTER TABLE activations ADD COLUMN signal_kind TEXT NOT NULL DEFAULT '';
-- In the table, the column lies behind the blobs.
CREATE INDEX captures_by_kind ON captures (signal_kind, item);
CREATE INDEX labels_by_kind ON labels (signal_kind, seq);

-- The rate, nominal frequency and channels of `samples`, as JSON. NULL where they are those of `window`.
ALTER TABLE captures ADD COLUMN signal TEXT;

-- A label may be older than its samples, which an import can bring back.
CREATE TRIGGER labels_follow_captures AFTER INSERT ON captures BEGIN
    UPDATE labels SET signal_kind = NEW.signal_kind WHERE item = NEW.item AND signal_kind != NEW.signal_kind;
END;

-- An answer at one source settles the incident for that kind. The other kind's model has learned nothing.
DROP VIEW review_waiting;
CREATE VIEW review_waiting AS
SELECT * FROM review AS entry WHERE answered = 0 AND NOT EXISTS (
    SELECT 1 FROM review WHERE incident = entry.incident AND answered = 1 AND signal_kind = entry.signal_kind
);

-- What was learned of the source. NULL until then.
ALTER TABLE sources ADD COLUMN kind TEXT;
ALTER TABLE sources ADD COLUMN rate_hz REAL;
ALTER TABLE sources ADD COLUMN nominal_hz REAL;
ALTER TABLE sources ADD COLUMN triggered INTEGER;
