-- A row is written only once its files under models/ are on disk.
CREATE TABLE versions (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL CHECK (kind IN ('first', 'fine_tune', 'prototypes')),
    -- The version whose training made these weights: itself, unless only the prototypes moved.
    trained TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('promoted', 'held', 'refused', 'insufficient', 'rejected')),
    -- The version to which a rollback returns.
    replaced TEXT,
    -- The newest label and the newest pool entry that went into it.
    labels_seq INTEGER NOT NULL,
    pool_seq INTEGER NOT NULL,
    pruned INTEGER NOT NULL DEFAULT 0,
    created_at INTEGER NOT NULL,
    reason TEXT NOT NULL,
    manifest TEXT NOT NULL,
    report TEXT NOT NULL,
    examples TEXT NOT NULL
);

-- The newest row names the active version. NULL leaves the rules on their own.
CREATE TABLE activations (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    version TEXT,
    how TEXT NOT NULL CHECK (how IN ('gate', 'promote', 'rollback')),
    who TEXT NOT NULL,
    done_at INTEGER NOT NULL
);

-- Pseudo-labelled windows. The pool has its own copy of each, since retention drops captures.
CREATE TABLE pool (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    item TEXT NOT NULL UNIQUE,
    class TEXT NOT NULL,
    source TEXT NOT NULL,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,
    confidence REAL NOT NULL,
    model TEXT NOT NULL,
    window BLOB NOT NULL
);
CREATE INDEX pool_by_class ON pool (class, source, seq);
