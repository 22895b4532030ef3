-- Which process owns this database. The claim is live while the server shows that process's advisory lock.
CREATE TABLE narugn.claim (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    process     integer NOT NULL,
    -- Where the row was written. A copy of the database is nobody's.
    database_id oid NOT NULL
);
