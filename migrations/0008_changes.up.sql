-- The changes that have ended on this cell. A committed one's row is written in the change's own
-- transaction, so it cannot run twice. An id begins with its time.
CREATE TABLE narugn.change (
    id          uuid PRIMARY KEY,
    coordinator text NOT NULL, -- the id of the cell that it was called on
    at          timestamptz NOT NULL,
    role        text NOT NULL,
    kind        text NOT NULL,
    target      text NOT NULL, -- of its first step
    sql         text NOT NULL, -- what ran here, shortened, and without parameters
    state       text NOT NULL  -- committed, rolled_back or abandoned
);

-- The changes that this cell has decided to commit, until all their cells have.
CREATE TABLE narugn.change_decision (
    id       uuid  PRIMARY KEY,
    decision bytea NOT NULL
);

-- A decision is stored only in the epoch in which it was made, so one that was given up for lost cannot arrive later.
CREATE TABLE narugn.change_epoch (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    epoch    bigint NOT NULL
);

-- Written by a caller whose own commit is the decision, in that transaction.
CREATE TABLE narugn.change_verdict (
    id uuid PRIMARY KEY
);

-- The cells that may owe this one a decision about a transaction that was not prepared.
CREATE TABLE narugn.change_note (
    id          uuid PRIMARY KEY,
    coordinator text NOT NULL
);

-- A row here makes its transaction's commit tell the process, by a deferred trigger. Nothing reads the rows.
CREATE UNLOGGED TABLE narugn.change_hook (
    id     uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    change text NOT NULL,
    round  integer -- how often the trigger has queued itself again; NULL for a row that fires none
);
