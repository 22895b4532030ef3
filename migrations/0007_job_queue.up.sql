-- The transaction that submitted or last retried a job. With it the process fetches only the jobs that are new to it.
ALTER TABLE narugn.job ADD COLUMN queued_in xid8 NOT NULL DEFAULT '1';
ALTER TABLE narugn.job ALTER COLUMN queued_in SET DEFAULT pg_current_xact_id();
DROP INDEX narugn.job_active;
CREATE INDEX job_active ON narugn.job (queued_in, submitted_at) WHERE state IN ('waiting', 'running');

-- The cell that took a job of job_each. Once that cell is removed, the others drop the job's batches, so it must not
-- resume, even if its database joins the grid again.
ALTER TABLE narugn.job ADD COLUMN home_id uuid;
UPDATE narugn.job SET home_id = (SELECT id FROM narugn.cell) WHERE kind = 'each';

-- How long this cell keeps the jobs that have ended. No row, or NULL, is for ever.
CREATE TABLE narugn.job_retention (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    keep     interval CHECK (keep BETWEEN '0' AND '100 years')
);

-- These now return an array of ids, and no function can be replaced by one with another result.
DROP FUNCTION IF EXISTS narugn._job_id, narugn._job_add, narugn._job_add_admin, narugn._job_add_user, narugn._job_submit;
