-- The job_each jobs whose rows of narugn.job_batch have been dropped here.
-- A home that is restored from a backup may still have one, and must not run its batches again.
CREATE TABLE narugn.job_forgotten (job uuid PRIMARY KEY);
