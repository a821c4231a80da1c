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
