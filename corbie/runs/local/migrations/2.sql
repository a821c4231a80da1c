-- The places to which a tree's jobs have sent each secret. What comes back from one is masked.
CREATE TABLE exposures (
    root TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    secret TEXT NOT NULL,
    place TEXT NOT NULL,
    PRIMARY KEY (root, secret, place)
) WITHOUT ROWID;
