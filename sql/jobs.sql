-- Jobs. Submitting one inserts a row in the caller's transaction; everything after that is the process's work.

-- A job's id ends in a mark of its home, so any cell can tell where to ask without searching.
CREATE OR REPLACE FUNCTION narugn._job_id() RETURNS uuid
LANGUAGE sql AS $body$
    SELECT (left(gen_random_uuid()::text, 28) || left(encode(sha256(convert_to(narugn.here()::text, 'UTF8')), 'hex'), 8))::uuid
$body$;

CREATE OR REPLACE FUNCTION narugn._job_require(holds boolean, message text, hint text, code text DEFAULT '22023') RETURNS void
LANGUAGE plpgsql AS $body$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
    END IF;
END
$body$;

-- Checks and stores a job. It trusts nothing in it, since narugn_user can pass any row through _job_add_user.
CREATE OR REPLACE FUNCTION narugn._job_add(job narugn.job, items text[], admin boolean) RETURNS uuid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    id constant uuid := narugn._job_id();
    numbers constant numeric := job.hi::numeric - job.lo + 1;
    -- Enough segments to keep every cell busy to the end, and few enough that each is worth starting.
    segment_size constant numeric := coalesce(job.segment_size,
        ceil(numbers / greatest(128, 16 * (SELECT count(*) FROM narugn.member))));
    largest_item constant integer := (SELECT coalesce(max(octet_length(item)), 0) FROM unnest(items) AS item);
BEGIN
    PERFORM narugn._job_require(id IS NOT NULL, 'this database is not yet a cell of a grid',
        'Give it a place with configure_cell or "narugn configure".', '55000');
    PERFORM narugn._job_require(octet_length(job.task) BETWEEN 1 AND 200, 'a job needs a task, whose name has at most 200 bytes', 'Name a Logic function without its task_ prefix, or a program.');
    IF job.kind = 'map' THEN
        PERFORM narugn._job_require(job.hi = cardinality(items) AND job.lo = 1 AND segment_size = 1 AND coalesce(array_ndims(items), 1) = 1,
            'items must be a one-dimensional array', 'array_agg gives NULL for no rows; use ARRAY(SELECT ...) instead.');
    ELSE
        PERFORM narugn._job_require(numbers > 0, format('the range from %s to %s is empty', coalesce(job.lo::text, 'NULL'), coalesce(job.hi::text, 'NULL')),
            'Both ends are included, and lo must not be above hi.');
    END IF;
    PERFORM narugn._job_require(segment_size > 0, format('segment_size is %s, and must be at least 1', segment_size),
        'Leave it out to have one chosen.');
    PERFORM narugn._job_require(numbers <= segment_size * 1e18, 'the job would have more than 10^18 segments',
        'Use a larger segment_size.', '54000');
    PERFORM narugn._job_require(job.payload IS NOT NULL AND coalesce(array_ndims(job.payload), 1) = 1,
        'payload must be a one-dimensional array', 'For no payload, leave it out or pass ''{}''.');
    PERFORM narugn._job_require(octet_length(concat(job.payload, job.settings)) + largest_item <= 16 * 1024 * 1024,
        'a segment''s payload passes the limit of 16 MiB', 'Keep large inputs in a table or a file, and pass their keys.', '54000');
    PERFORM narugn._job_require(job.is_logic OR NOT EXISTS (SELECT FROM unnest(job.payload || items) AS arg WHERE arg IS NULL),
        'only a Logic task can be given NULL', 'A program''s arguments are strings: replace the NULL with coalesce.');
    PERFORM narugn._job_require(job.is_logic OR job.kind <> 'each', format('job_each needs a Logic task, and Logic has no function task_%s', job.task),
        'A batch commits together with the record of it, which only a function in the database can do.', '42883');
    PERFORM narugn._job_require(job.min_cells >= 1, 'min_cells must be at least 1', 'Leave it out to start on the first free cell.');
    PERFORM narugn._job_require(job.max_cells IS NULL OR job.max_cells >= job.min_cells,
        format('max_cells is %s, and must be at least %s', job.max_cells, job.min_cells), 'It cannot be below min_cells. Leave it out for no limit.');
    PERFORM narugn._job_require(job.attempts BETWEEN 1 AND 1000, 'attempts must be from 1 to 1000', 'The first run of a segment counts as one.');
    PERFORM narugn._job_require(job.timeout IS NULL OR job.timeout > '0' AND job.timeout <= '1 year',
        'timeout must be above zero and at most a year', 'Leave it out for no limit.');
    PERFORM narugn._job_require(job.pause BETWEEN '0' AND '1 year', 'pause must be from zero to a year', 'Leave it out for no pause.');

    INSERT INTO narugn.job (id, kind, task, is_logic, lo, hi, segment_size, payload, largest_item, target, min_cells, max_cells,
                            attempts, timeout, pause, admin, settings, submitted_by, total)
    VALUES (id, job.kind, job.task, job.is_logic, job.lo, job.hi, segment_size, job.payload[:], largest_item, job.target, job.min_cells, job.max_cells,
            job.attempts, job.timeout, job.pause, admin,
            (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each_text(job.settings) WHERE value IS NOT NULL),
            coalesce(nullif(current_setting('role'), 'none'), session_user),
            CASE job.kind WHEN 'each' THEN 0 ELSE div(numbers + segment_size - 1, segment_size) END);
    INSERT INTO narugn.job_item SELECT id, segment, item FROM unnest(items) WITH ORDINALITY AS given(item, segment);
    RETURN id;
END
$body$;

-- Which of these two a role may run is what fixes the rights of its jobs.
CREATE OR REPLACE FUNCTION narugn._job_add_admin(job narugn.job, items text[]) RETURNS uuid
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $body$ SELECT narugn._job_add(job, items, true) $body$;

CREATE OR REPLACE FUNCTION narugn._job_add_user(job narugn.job, items text[]) RETURNS uuid
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $body$ SELECT narugn._job_add(job, items, false) $body$;

CREATE OR REPLACE FUNCTION narugn._job_submit(kind text, task text, lo bigint, hi bigint, segment_size bigint, items text[],
    payload text[], target text, min_cells int, max_cells int, attempts int, timeout interval, pause interval) RETURNS uuid
LANGUAGE plpgsql AS $body$
DECLARE
    job narugn.job;
    forwards constant boolean := current_setting('narugn.forward', true) <> '';
BEGIN
    target := coalesce(target, nullif(current_setting('narugn.target', true), ''));
    PERFORM narugn._job_require(pg_has_role('narugn_user', 'USAGE'),
        format('role %I may not use Narugn', current_user), format('An admin can allow it with GRANT narugn_user TO %I.', current_user), '42501');
    SELECT kind, task, lo, hi, segment_size, payload, target, min_cells, max_cells, attempts, timeout, pause
      INTO job.kind, job.task, job.lo, job.hi, job.segment_size, job.payload, job.target, job.min_cells, job.max_cells, job.attempts, job.timeout, job.pause;
    job.is_logic := EXISTS (SELECT FROM narugn._job_functions WHERE name = task);
    PERFORM narugn._job_require(kind <> 'each' OR NOT EXISTS (SELECT FROM narugn._job_functions WHERE name = task AND NOT returns_set),
        format('task_%s always returns one row, so job_each would never end', task),
        'Declare it RETURNS SETOF text, and return no rows when the cell has nothing left to do.', '42809');
    job.settings := {{jobSettings}};
    IF forwards THEN
        job.settings := job.settings || coalesce(narugn._forwarded()::jsonb, '{}');
    END IF;
    -- Only the process reads targets, checks forwarded settings, and knows which programs the cells allow.
    IF task <> '' AND (target IS NOT NULL OR forwards OR NOT job.is_logic) THEN
        PERFORM narugn._ask('job_check', json_build_object('task', task, 'is_logic', job.is_logic, 'target', target,
            'functions', ARRAY(SELECT name FROM narugn._job_functions)));
    END IF;
    PERFORM narugn._wake('jobs');
    IF pg_has_role('narugn_admin', 'USAGE') THEN
        RETURN narugn._job_add_admin(job, items);
    END IF;
    RETURN narugn._job_add_user(job, items);
END
$body$;

CREATE OR REPLACE VIEW narugn._job_functions AS
SELECT substr(proname, length('task_') + 1) AS name, provolatile <> 'v' AS pure, proretset AS returns_set
  FROM pg_proc
 WHERE pronamespace = to_regnamespace('narugn_logic') AND proname LIKE 'task\_%' AND prokind = 'f'
   AND ARRAY(SELECT unnest(proargtypes)) = ARRAY['int8', 'int8', 'text[]']::regtype[]::oid[];

CREATE OR REPLACE FUNCTION narugn.job_submit(task text, lo bigint, hi bigint, segment_size bigint DEFAULT NULL,
    payload text[] DEFAULT '{}', target text DEFAULT NULL, min_cells int DEFAULT 1, max_cells int DEFAULT NULL,
    attempts int DEFAULT 3, timeout interval DEFAULT NULL) RETURNS uuid
LANGUAGE sql AS $body$
    SELECT narugn._job_submit('range', task, lo, hi, segment_size, NULL, payload, target, min_cells, max_cells, attempts, timeout, '0')
$body$;
COMMENT ON FUNCTION narugn.job_submit IS 'Cuts lo..hi into segments for the free cells, and returns the job''s id';

CREATE OR REPLACE FUNCTION narugn.job_map(task text, items text[],
    payload text[] DEFAULT '{}', target text DEFAULT NULL, min_cells int DEFAULT 1, max_cells int DEFAULT NULL,
    attempts int DEFAULT 3, timeout interval DEFAULT NULL) RETURNS uuid
LANGUAGE sql AS $body$
    SELECT narugn._job_submit('map', task, 1, cardinality(items), 1, items, payload, target, min_cells, max_cells, attempts, timeout, '0')
$body$;
COMMENT ON FUNCTION narugn.job_map IS 'As job_submit, with one segment for each item';

CREATE OR REPLACE FUNCTION narugn.job_each(task text, payload text[] DEFAULT '{}', target text DEFAULT NULL,
    max_cells int DEFAULT NULL, pause interval DEFAULT '0') RETURNS uuid
LANGUAGE sql AS $body$
    SELECT narugn._job_submit('each', task, 1, 1e18::bigint, 1, NULL, payload, target, 1, max_cells, 3, NULL, pause)
$body$;
COMMENT ON FUNCTION narugn.job_each IS 'Has every cell repeat a Logic task on its own data until it returns no rows';

REVOKE ALL ON FUNCTION narugn._job_add, narugn._job_add_admin, narugn._job_add_user FROM PUBLIC, narugn_user;
GRANT EXECUTE ON FUNCTION narugn._job_add_admin TO narugn_admin;
GRANT EXECUTE ON FUNCTION narugn._job_add_user TO narugn_user;
GRANT SELECT ON narugn._job_functions TO narugn_admin, narugn_user;

REVOKE ALL ON narugn.job, narugn.job_item, narugn.job_result, narugn.job_batch FROM PUBLIC, narugn_user;
GRANT SELECT ON narugn.job TO narugn_admin;

-- What an admin's job holds may come from tables that narugn_user cannot read. Views hide it, here and in
-- _job_status, because row security would make a backup role's pg_dump fail or leave jobs out.
CREATE OR REPLACE VIEW narugn._job_batch_user WITH (security_barrier) AS
SELECT job, admin, batch, output FROM narugn.job_batch WHERE NOT admin;
REVOKE ALL ON narugn._job_batch_user FROM PUBLIC, narugn_user;
GRANT SELECT, INSERT (job, batch, output) ON narugn._job_batch_user TO narugn_user;
