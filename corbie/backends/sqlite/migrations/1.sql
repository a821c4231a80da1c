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
    idempotency_key TEXT,
    start_bytes INTEGER NOT NULL,  -- Its definition, order and secrets.
    record_bytes INTEGER NOT NULL DEFAULT 0,  -- With the outputs of its runs.
    state_bytes INTEGER NOT NULL DEFAULT 0  -- Weighed only under a quota.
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
    summary BLOB NOT NULL,
    output BLOB  -- Last, and apart from the summary, so that a listing never reads it.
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

-- Events that no step has taken yet: from outside, or held back by the driver for a later commit.
CREATE TABLE inbox (
    number INTEGER PRIMARY KEY,
    root TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    run TEXT NOT NULL,
    body BLOB NOT NULL,
    is_held INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX inbox_by_run ON inbox (root, is_held, run);
CREATE INDEX inbox_from_outside ON inbox (root) WHERE NOT is_held;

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

CREATE TABLE usage (
    tenant TEXT PRIMARY KEY,
    runs INTEGER NOT NULL DEFAULT 0,
    live_runs INTEGER NOT NULL DEFAULT 0,
    jobs INTEGER NOT NULL DEFAULT 0,
    time_ms REAL NOT NULL DEFAULT 0,
    fuel REAL NOT NULL DEFAULT 0,
    stored_bytes INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TRIGGER count_new_tree AFTER INSERT ON trees BEGIN
    INSERT INTO usage (tenant) VALUES (new.tenant) ON CONFLICT DO NOTHING;
    UPDATE usage
    SET runs = runs + 1, live_runs = live_runs + 1, stored_bytes = stored_bytes + new.start_bytes
    WHERE tenant = new.tenant;
END;

CREATE TRIGGER count_changed_tree AFTER UPDATE OF is_live, record_bytes ON trees BEGIN
    UPDATE usage
    SET live_runs = live_runs + new.is_live - old.is_live,
        stored_bytes = stored_bytes + new.record_bytes - old.record_bytes
            + new.state_bytes - old.state_bytes
    WHERE tenant = new.tenant;
END;

CREATE TRIGGER count_removed_tree AFTER DELETE ON trees BEGIN
    UPDATE usage
    SET live_runs = live_runs - old.is_live,
        stored_bytes = stored_bytes - old.start_bytes - old.record_bytes - old.state_bytes
    WHERE tenant = old.tenant;
END;

-- A blob counts once, however many hold it, and as no less than a block of the disk.
CREATE TRIGGER count_first_hold AFTER INSERT ON holds
WHEN NOT EXISTS (
    SELECT 1 FROM holds WHERE tenant = new.tenant AND hash = new.hash AND holder != new.holder
) BEGIN
    INSERT INTO usage (tenant) VALUES (new.tenant) ON CONFLICT DO NOTHING;
    UPDATE usage SET stored_bytes = stored_bytes + max(new.size, 4096) WHERE tenant = new.tenant;
END;

CREATE TRIGGER count_last_hold AFTER DELETE ON holds
WHEN NOT EXISTS (SELECT 1 FROM holds WHERE tenant = old.tenant AND hash = old.hash) BEGIN
    UPDATE usage SET stored_bytes = stored_bytes - max(old.size, 4096) WHERE tenant = old.tenant;
END;

-- What `corbie serve` keeps beside the runs.

-- `id` is the `tenant` of every other table. It is never used twice, though a name may be.
CREATE TABLE tenants (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL  -- JSON
);

CREATE TABLE tokens (
    hash BLOB PRIMARY KEY,
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    id TEXT NOT NULL,
    made_ms INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE machines (
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    summary TEXT NOT NULL,  -- JSON
    body BLOB NOT NULL,
    UNIQUE (tenant, name)
);

CREATE TABLE schedules (
    tenant TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
    name TEXT NOT NULL,
    machine TEXT NOT NULL,
    due_ms INTEGER,
    last_run TEXT,
    skipped TEXT,
    body TEXT NOT NULL,  -- JSON
    UNIQUE (tenant, name)
);
CREATE INDEX schedules_by_time ON schedules (due_ms);
