-- Append-only: a correction is a new row, and the newest row of an item holds.
CREATE TABLE labels (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    item TEXT NOT NULL,
    source TEXT NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    verdict TEXT NOT NULL CHECK (verdict IN ('class', 'unsure', 'bad_data', 'withdrawn')),
    class TEXT CHECK ((class IS NOT NULL) = (verdict = 'class')),
    note TEXT NOT NULL,
    who TEXT NOT NULL,
    how TEXT NOT NULL,
    given_at INTEGER NOT NULL
);
CREATE INDEX labels_by_item ON labels (item, seq);
CREATE INDEX labels_by_source ON labels (source, start_ns);

CREATE VIEW current_labels AS
SELECT * FROM labels AS label
WHERE verdict != 'withdrawn' AND seq = (SELECT max(seq) FROM labels WHERE item = label.item);
