-- Columns named body, summary, setup and the like hold CBOR: see corbie/base/records.py.

-- A top run with all the runs below it. One driver owns a tree at a time.
CREATE TABLE trees (
    root TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    is_live INTEGER NOT NULL DEFAULT 1,
    owner TEXT,
    definition TEXT NOT NULL,
    secrets BLOB,
    labels TEXT NOT NULL,
    idempotency_key TEXT
);
CREATE INDEX live_trees ON trees (owner) WHERE is_live;
CREATE UNIQUE INDEX trees_by_key ON trees (tenant, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

-- Apart from `trees`, because an input can be large and SQLite rewrites whole rows.
CREATE TABLE orders (
    root TEXT PRIMARY KEY REFERENCES trees ON DELETE CASCADE,
    retry_of TEXT,
    body BLOB NOT NULL
);

CREATE TABLE definitions (
    hash TEXT PRIMARY KEY,
    body BLOB NOT NULL
);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    root TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    tenant TEXT NOT NULL,
    parent TEXT,
    status TEXT NOT NULL,
    step INTEGER NOT NULL DEFAULT 0,
    keep_ms INTEGER NOT NULL,
    ended_ms INTEGER,
    setup BLOB NOT NULL,
    summary BLOB NOT NULL
);
CREATE INDEX runs_by_root ON runs (root);
CREATE INDEX runs_by_parent ON runs (tenant, parent, id);

CREATE TABLE cells (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    key TEXT NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (run, key)
);

CREATE TABLE used (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    entry TEXT NOT NULL,
    PRIMARY KEY (run, entry)
) WITHOUT ROWID;

CREATE TABLE tickets (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    is_answered INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (run, value)
) WITHOUT ROWID;

-- Events from outside that the run's driver has yet to take.
CREATE TABLE inbox (
    number INTEGER PRIMARY KEY,
    root TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    run TEXT NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX inbox_by_root ON inbox (root);

-- `fingerprint` marks the end of a job that a retry may keep.
CREATE TABLE record (
    root TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    number INTEGER NOT NULL,
    run TEXT NOT NULL,
    step INTEGER NOT NULL,
    at_ms INTEGER NOT NULL,
    kind TEXT NOT NULL,
    fields BLOB NOT NULL,
    fingerprint BLOB,
    UNIQUE (root, number)
);

-- Why a blob is kept. `holder` is a tree's root, which may not exist yet, or empty for an upload.
CREATE TABLE holds (
    tenant TEXT NOT NULL,
    hash TEXT NOT NULL,
    holder TEXT NOT NULL,
    size INTEGER NOT NULL,
    at_ms INTEGER NOT NULL,
    PRIMARY KEY (tenant, hash, holder)
) WITHOUT ROWID;
CREATE INDEX holds_by_holder ON holds (holder);

CREATE TABLE secrets (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (tenant, name)
) WITHOUT ROWID;
