-- Following and steering a job, from any cell. The process passes each request on to the job's home.

-- This cell's own jobs. A user sees only their own.
CREATE OR REPLACE VIEW narugn._job_status WITH (security_barrier) AS
SELECT id, narugn.here() AS home, task, state, done AS segments_done, total AS segments_total, cells_at_work,
       last_error ->> 'message' AS last_error, waiting_for, done_through, kind,
       CASE WHEN kind = 'range' THEN segment_size END AS segment_size, target, nullif(logic_version, 0) AS logic_version,
       submitted_by, submitted_at, started_at, ended_at
  FROM narugn.job
 WHERE NOT admin AND submitted_by = (SELECT narugn._user_of(current_user)) OR has_table_privilege('narugn.job'::regclass, 'SELECT');

CREATE OR REPLACE VIEW narugn.jobs WITH (security_invoker) AS
SELECT * FROM narugn._job_status
UNION ALL
SELECT job.* FROM narugn._ask('job_list', NULL) AS answer, json_populate_record(NULL::narugn._job_status, answer) AS job;
COMMENT ON VIEW narugn.jobs IS 'The jobs of every cell that answers';

REVOKE ALL ON narugn._job_status FROM PUBLIC, narugn_user;
GRANT SELECT ON narugn._job_status, narugn.jobs TO narugn_admin, narugn_user;

CREATE OR REPLACE FUNCTION narugn.job_status(id uuid) RETURNS SETOF narugn._job_status
LANGUAGE plpgsql AS $body$
BEGIN
    RETURN QUERY SELECT * FROM narugn._job_status AS job WHERE job.id = job_status.id;
    IF NOT FOUND THEN
        RETURN QUERY SELECT job.* FROM narugn._ask('job_status', narugn._job_request(id)) AS answer,
                                       json_populate_record(NULL::narugn._job_status, answer) AS job;
    END IF;
END
$body$;
COMMENT ON FUNCTION narugn.job_status IS 'How far a job has come';

-- The jobs that this transaction has submitted, which the process cannot see.
CREATE OR REPLACE VIEW narugn._job_uncommitted WITH (security_barrier) AS
SELECT id FROM narugn.job WHERE state = 'waiting' AND queued_in = pg_current_xact_id_if_assigned();
REVOKE ALL ON narugn._job_uncommitted FROM PUBLIC, narugn_user;
GRANT SELECT ON narugn._job_uncommitted TO narugn_admin, narugn_user;

CREATE OR REPLACE FUNCTION narugn._job_require_committed(ids uuid[]) RETURNS void
LANGUAGE plpgsql AS $body$
DECLARE
    own uuid;
BEGIN
    IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
        SELECT id INTO own FROM narugn._job_uncommitted JOIN unnest(ids) AS asked(id) USING (id);
    END IF;
    IF own IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('job %s has not started, because the transaction that submitted it is still open', own),
            HINT = 'COMMIT first, and call this in a statement of its own. To drop the job, ROLLBACK.';
    END IF;
END
$body$;

-- A job that the caller sees has its home here, whatever its mark says.
CREATE OR REPLACE FUNCTION narugn._job_request(id uuid, first bigint DEFAULT NULL, last bigint DEFAULT NULL) RETURNS json
LANGUAGE plpgsql AS $body$
BEGIN
    PERFORM narugn._job_require(id IS NOT NULL, 'the job''s id is NULL', 'The view narugn.jobs lists the jobs.');
    PERFORM narugn._job_require_committed(ARRAY[id]);
    RETURN json_build_object('id', id, 'first', first, 'last', last,
        'seen', EXISTS (SELECT FROM narugn._job_status AS job WHERE job.id = _job_request.id));
END
$body$;

CREATE OR REPLACE FUNCTION narugn.job_results(id uuid, from_segment bigint DEFAULT NULL, to_segment bigint DEFAULT NULL)
RETURNS TABLE (segment bigint, c narugn.cds, z bigint, output text)
LANGUAGE plpgsql AS $body${{template "rows" ask "job_results" "narugn._job_request(id, from_segment, to_segment)" "segment bigint, c narugn.cds, z bigint, output text"}}$body$;
COMMENT ON FUNCTION narugn.job_results IS 'A job''s rows, in segment order';

CREATE OR REPLACE FUNCTION narugn.job_segments(id uuid, from_segment bigint DEFAULT NULL, to_segment bigint DEFAULT NULL)
RETURNS TABLE (segment bigint, lo bigint, hi bigint, state text, c narugn.cds, attempts integer, last_error text)
LANGUAGE plpgsql AS $body${{template "rows" ask "job_segments" "narugn._job_request(id, from_segment, to_segment)" "segment bigint, lo bigint, hi bigint, state text, c narugn.cds, attempts integer, last_error text"}}$body$;
COMMENT ON FUNCTION narugn.job_segments IS 'Each segment''s range, state, cell, attempts and last error';

CREATE OR REPLACE FUNCTION narugn.job_wait(id uuid) RETURNS void
LANGUAGE plpgsql AS $body$
DECLARE
    warned boolean;
BEGIN
    LOOP
        BEGIN
            PERFORM narugn._ask('job_wait', narugn._job_request(id));
            EXIT;
        EXCEPTION WHEN connection_exception THEN
            -- A job outlives its home's process and this cell's, so the wait does too.
            IF warned IS NULL THEN
                RAISE NOTICE 'still waiting, although %', SQLERRM;
                warned := true;
            END IF;
            PERFORM pg_sleep(0.2);
        END;
    END LOOP;
    -- Asked apart, because the job's own failure can be a connection exception too.
    PERFORM narugn._ask('job_outcome', narugn._job_request(id));
END
$body$;
COMMENT ON FUNCTION narugn.job_wait IS 'Blocks until a job ends, and raises its failure';

CREATE OR REPLACE FUNCTION narugn.job_cancel(id uuid) RETURNS void
LANGUAGE sql AS $body$ SELECT narugn._configure('job_cancel', narugn._job_request(id)) $body$;
COMMENT ON FUNCTION narugn.job_cancel IS 'Stops a job''s segments on every cell';

CREATE OR REPLACE FUNCTION narugn.job_retry(id uuid) RETURNS void
LANGUAGE sql AS $body$ SELECT narugn._configure('job_retry', narugn._job_request(id)) $body$;
COMMENT ON FUNCTION narugn.job_retry IS 'Resumes a failed or cancelled job, keeping its finished segments';

CREATE OR REPLACE FUNCTION narugn.job_delete(id uuid) RETURNS void
LANGUAGE sql AS $body$ SELECT narugn._configure('job_delete', narugn._job_request(id)) $body$;
COMMENT ON FUNCTION narugn.job_delete(uuid) IS 'Stops a job and removes it with its results';

-- VARIADIC, because beside a plain uuid[] a quoted id would fit both functions.
CREATE OR REPLACE FUNCTION narugn.job_delete(VARIADIC ids uuid[]) RETURNS void
LANGUAGE sql AS $body$
    SELECT narugn._job_require(ids IS NOT NULL, 'the array of ids is NULL', 'array_agg gives NULL for no rows; use ARRAY(SELECT ...) instead.');
    SELECT narugn._job_require(bool_and(id IS NOT NULL) IS NOT FALSE, 'a job''s id is NULL', 'The view narugn.jobs lists the jobs.') FROM unnest(ids) AS id;
    SELECT narugn._job_require_committed(ids);
    SELECT narugn._configure('job_delete_many', json_build_object('seen', array_agg(id) FILTER (WHERE seen), 'others', array_agg(id) FILTER (WHERE NOT seen)))
      FROM (SELECT id, job.id IS NOT NULL AS seen FROM (SELECT DISTINCT unnest(ids) AS id) AS asked LEFT JOIN narugn._job_status AS job USING (id)) AS asked
$body$;
COMMENT ON FUNCTION narugn.job_delete(uuid[]) IS 'Stops and removes any number of jobs';

CREATE OR REPLACE FUNCTION narugn.job_retention() RETURNS TABLE (c narugn.cds, keep interval)
LANGUAGE plpgsql AS $body${{template "rows" ask "job_retention" "NULL::json" "c narugn.cds, keep interval"}}$body$;
COMMENT ON FUNCTION narugn.job_retention IS 'How long each cell keeps the jobs that have ended; NULL is for ever';

CREATE OR REPLACE FUNCTION narugn._job_keep(keep interval) RETURNS json
LANGUAGE sql SET intervalstyle = postgres AS $body$
    -- A shorter time is most likely a slip in the unit, which would delete every result at once.
    SELECT narugn._job_require(keep IS NULL OR keep >= '10 minutes', format('keep is %s, and must be at least 10 minutes', keep),
        '''1m'' is a minute: write ''30 days'' or ''1 month''. To remove jobs now, use job_delete.');
    SELECT narugn._job_require(keep IS NULL OR keep <= '100 years', format('keep is %s, and must be at most 100 years', keep), 'NULL keeps jobs for ever.');
    SELECT to_json(keep::text)
$body$;

CREATE OR REPLACE FUNCTION narugn.set_job_retention(keep interval) RETURNS void
LANGUAGE sql AS $body$ SELECT narugn._configure('set_job_retention', narugn._job_keep(keep)) $body$;
COMMENT ON FUNCTION narugn.set_job_retention(interval) IS 'Has the cells delete each job so long after it has ended';

-- A literal comes here. As an interval, '730' would pass for seconds where days were meant, and delete two years of results.
CREATE OR REPLACE FUNCTION narugn.set_job_retention(keep text) RETURNS void
LANGUAGE sql AS $body$
    SELECT narugn._job_require(keep IS NULL OR keep !~ '^[-+@0-9.[:space:]]*$', format('keep is %L, which has no unit', keep), 'Write it as ''30 days'' or ''12 hours''.');
    SELECT narugn.set_job_retention(keep::interval)
$body$;
COMMENT ON FUNCTION narugn.set_job_retention(text) IS 'Has the cells delete each job so long after it has ended';
