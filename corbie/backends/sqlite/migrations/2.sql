-- The places to which a tree's jobs have sent each secret. What comes back from one is masked.
CREATE TABLE exposures (
    root TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    secret TEXT NOT NULL,
    place TEXT NOT NULL,
    PRIMARY KEY (root, secret, place)
) WITHOUT ROWID;

-- The jobs of earlier runs that a retry has inherited, and its own whose entries gc has removed.
CREATE TABLE past_jobs (
    root TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    request TEXT NOT NULL,
    claim TEXT,
    body BLOB NOT NULL,
    UNIQUE (root, request)
);
CREATE INDEX retries ON orders (retry_of) WHERE retry_of IS NOT NULL;

-- Large pieces of jobs' inputs, to which a tree's cells and held events refer by hash.
CREATE TABLE parts (
    root TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    hash BLOB NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (root, hash)
);

-- A tenant's quotas are stored in full, and the default of this one has grown.
UPDATE tenants SET body = json_set(CAST(body AS TEXT), '$.quotas.record', 268435456)
WHERE json_extract(CAST(body AS TEXT), '$.quotas.record') = 33554432;

-- Format 1 has where secrets went only as the permissions used, written `secret:NAME@PLACE`.
INSERT OR IGNORE INTO exposures
SELECT root, substr(entry, 8, instr(entry, '@') - 8), substr(entry, instr(entry, '@') + 1)
FROM used JOIN runs ON id = run WHERE id = root AND entry LIKE 'secret:%@%';
