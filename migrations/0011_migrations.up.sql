-- Each migration that Narugn has applied, undone or taken as applied here. A row commits with its migration.
-- The ledger is the tool's own table; this adds who did it, and what the file was.
CREATE TABLE narugn.migration (
    number   integer PRIMARY KEY,
    rollout  uuid NOT NULL,
    at       timestamptz NOT NULL,
    role     text NOT NULL,
    target   text NOT NULL,
    ledger   text NOT NULL,   -- its table, with the schema
    kind     text NOT NULL,   -- up, down or baseline
    version  bigint NOT NULL, -- -1 is none
    previous bigint NOT NULL, -- the version below it in this database
    file     text NOT NULL,
    hash     text NOT NULL
);

-- How far a migration of several transactions has come. Empty between migrations.
CREATE TABLE narugn.migration_progress (
    ledger   text PRIMARY KEY,
    progress json NOT NULL
);

-- The version and the failure that Narugn last saw here, for each ledger.
CREATE TABLE narugn.migration_state (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    state    json NOT NULL
);

-- The grid's rollouts, on three of its cells. All rows have the same revision, and the cells with the highest are right.
CREATE TABLE narugn.rollout (
    id       uuid PRIMARY KEY,
    at       timestamptz NOT NULL,
    role     text NOT NULL,
    kind     text NOT NULL,
    target   text NOT NULL,
    state    text NOT NULL, -- running, done, failed, stopped or replaced
    revision bigint NOT NULL,
    details  json NOT NULL
);

-- The folders that those still need.
CREATE TABLE narugn.rollout_folder (
    hash   text PRIMARY KEY,
    folder bytea NOT NULL
);
