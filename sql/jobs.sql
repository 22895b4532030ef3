-- Jobs. Submitting one inserts a row in the caller's transaction; everything after that is the process's work.

CREATE OR REPLACE FUNCTION narugn._job_require(holds boolean, message text, hint text, code text DEFAULT '22023') RETURNS void
LANGUAGE plpgsql AS $body$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
    END IF;
END
$body$;

-- What is wrong with a job, as its SQLSTATE, message and hint, or NULL. It is one expression, since each statement
-- would cost a job more than all these tests do.
CREATE OR REPLACE FUNCTION narugn._job_problem(job narugn.job, items text[]) RETURNS text[]
LANGUAGE plpgsql AS $body$
DECLARE
    numbers constant numeric := job.hi::numeric - job.lo + 1;
BEGIN
    RETURN CASE
    WHEN job.home_id IS NULL THEN
        ARRAY['55000', 'this database is not yet a cell of a grid', 'Give it a place with configure_cell or "narugn configure".']
    WHEN (octet_length(job.task) BETWEEN 1 AND 200) IS NOT TRUE THEN
        ARRAY['22023', 'a job needs a task, whose name has at most 200 bytes', 'Name a Logic function without its task_ prefix, or a program.']
    WHEN job.kind IN ('map', 'many') AND (job.hi = cardinality(items) AND job.lo = 1 AND job.segment_size = 1 AND coalesce(array_ndims(items), 1) = 1) IS NOT TRUE THEN
        ARRAY['22023', 'items must be a one-dimensional array', 'array_agg gives NULL for no rows; use ARRAY(SELECT ...) instead.']
    WHEN job.kind NOT IN ('map', 'many') AND (numbers > 0) IS NOT TRUE THEN
        ARRAY['22023', format('the range from %s to %s is empty', coalesce(job.lo::text, 'NULL'), coalesce(job.hi::text, 'NULL')),
              'Both ends are included, and lo must not be above hi.']
    WHEN job.segment_size < 1 THEN
        ARRAY['22023', format('segment_size is %s, and must be at least 1', job.segment_size), 'Leave it out to have one chosen.']
    WHEN numbers > job.segment_size * 1e18 THEN
        ARRAY['54000', 'the job would have more than 10^18 segments', 'Use a larger segment_size.']
    WHEN job.payload IS NULL OR array_ndims(job.payload) > 1 THEN
        ARRAY['22023', 'payload must be a one-dimensional array', 'For no payload, leave it out or pass ''{}''.']
    WHEN octet_length(concat(job.payload, job.settings)) + job.largest_item > 16 * 1024 * 1024 THEN
        ARRAY['54000', 'a segment''s payload passes the limit of 16 MiB', 'Keep large inputs in a table or a file, and pass their keys.']
    WHEN NOT job.is_logic AND array_position(job.payload || items, NULL) IS NOT NULL THEN
        ARRAY['22023', 'only a Logic task can be given NULL', 'A program''s arguments are strings: replace the NULL with coalesce.']
    WHEN NOT job.is_logic AND job.kind = 'each' THEN
        ARRAY['42883', format('job_each needs a Logic task, and Logic has no function task_%s', job.task),
              'A batch commits together with the record of it, which only a function in the database can do.']
    WHEN (job.min_cells >= 1) IS NOT TRUE THEN
        ARRAY['22023', 'min_cells must be at least 1', 'Leave it out to start on the first free cell.']
    WHEN job.max_cells < job.min_cells THEN
        ARRAY['22023', format('max_cells is %s, and must be at least %s', job.max_cells, job.min_cells), 'It cannot be below min_cells. Leave it out for no limit.']
    WHEN (job.attempts BETWEEN 1 AND 1000) IS NOT TRUE THEN
        ARRAY['22023', 'attempts must be from 1 to 1000', 'The first run of a segment counts as one.']
    WHEN job.timeout <= '0' OR job.timeout > '1 year' THEN
        ARRAY['22023', 'timeout must be above zero and at most a year', 'Leave it out for no limit.']
    WHEN (job.pause BETWEEN '0' AND '1 year') IS NOT TRUE THEN
        ARRAY['22023', 'pause must be from zero to a year', 'Leave it out for no pause.']
    END;
END
$body$;

-- A job's id ends in a mark of its home, so any cell can tell where to ask without searching.
-- The ids of a batch count up from a random one, which keeps them together in the indexes.
CREATE OR REPLACE FUNCTION narugn._job_ids(mark text, n bigint) RETURNS uuid[]
LANGUAGE plpgsql AS $body$
DECLARE
    random constant text := left(gen_random_uuid()::text, 28) || mark;
    rest constant text := substr(random, 9);
    first constant bigint := ('x' || left(random, 8))::bit(32)::bigint;
BEGIN
    IF n = 1 THEN
        RETURN ARRAY[random::uuid];
    END IF;
    RETURN ARRAY(SELECT (right(to_hex(i + x'100000000'::bigint), 8) || rest)::uuid FROM generate_series(first, first + n - 1) AS i);
END
$body$;
DROP FUNCTION IF EXISTS narugn._job_id;

-- The two halves of the aggregate _job_add, which signs a job with its true submitter in the way that _connect does.
CREATE OR REPLACE FUNCTION narugn._job_sign(state narugn._submission, job narugn.job, items text[]) RETURNS narugn._submission
LANGUAGE plpgsql AS $body$
BEGIN
    job.admin := narugn._is_admin();
    job.submitted_by := current_user;
    RETURN ROW(job, items)::narugn._submission;
END
$body$;

-- Checks and stores a job, or for the kind 'many' one job for each item. Of the job it trusts only the signature.
CREATE OR REPLACE FUNCTION narugn._job_store(signed narugn._submission) RETURNS uuid[]
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    job narugn.job := signed.job;
    items constant text[] := signed.items;
    numbers constant numeric := job.hi::numeric - job.lo + 1;
    submitter constant text := narugn._user_of(job.submitted_by::name);
    mark text;
    problem text[];
    ids uuid[];
BEGIN
    SELECT id, left(encode(sha256(convert_to(ROW(x, y)::text, 'UTF8')), 'hex'), 8) INTO job.home_id, mark FROM narugn.cell;
    IF job.segment_size IS NULL AND numbers <= 128 THEN
        job.segment_size := 1;
    ELSIF job.segment_size IS NULL THEN
        -- Enough segments to keep every cell busy to the end, and few enough that each is worth starting.
        job.segment_size := ceil(numbers / greatest(128, 16 * (SELECT count(*) FROM narugn.member)));
    END IF;
    job.largest_item := 0;
    IF items IS NOT NULL THEN
        job.largest_item := (SELECT coalesce(max(octet_length(item)), 0) FROM unnest(items) AS item);
    END IF;
    IF jsonb_typeof(job.settings) IS DISTINCT FROM 'object' OR job.settings @? 'strict $.* ? (@.type() != "string")' THEN
        job.settings := (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each_text(job.settings) WHERE value IS NOT NULL);
    END IF;
    problem := narugn._job_problem(job, items);
    IF problem IS NOT NULL THEN
        RAISE USING ERRCODE = problem[1], MESSAGE = problem[2], HINT = problem[3];
    END IF;

    IF job.kind = 'many' THEN
        ids := narugn._job_ids(mark, job.hi);
        INSERT INTO narugn.job (id, kind, task, is_logic, lo, hi, segment_size, payload, target, attempts, timeout, admin, settings, submitted_by, total)
        SELECT id, 'range', job.task, job.is_logic, n, n, 1, array_prepend(item, job.payload[:]), job.target, job.attempts, job.timeout,
               job.admin, job.settings, submitter, 1
          FROM unnest(ids, items) WITH ORDINALITY AS given(id, item, n);
    ELSE
        ids := narugn._job_ids(mark, 1);
        INSERT INTO narugn.job (id, kind, task, is_logic, lo, hi, segment_size, payload, largest_item, target, min_cells, max_cells,
                                attempts, timeout, pause, admin, settings, submitted_by, total, home_id)
        VALUES (ids[1], job.kind, job.task, job.is_logic, job.lo, job.hi, job.segment_size, job.payload[:], job.largest_item, job.target,
                job.min_cells, job.max_cells, job.attempts, job.timeout, job.pause, job.admin, job.settings, submitter,
                CASE job.kind WHEN 'each' THEN 0 ELSE div(numbers + job.segment_size - 1, job.segment_size) END,
                CASE job.kind WHEN 'each' THEN job.home_id END);
    END IF;
    IF job.kind = 'map' THEN
        INSERT INTO narugn.job_item SELECT ids[1], segment, item FROM unnest(items) WITH ORDINALITY AS given(item, segment);
    END IF;
    IF ids <> '{}' THEN
        INSERT INTO narugn.change VALUES (narugn._change_id()::uuid, '', clock_timestamp(), submitter, 'job', left(coalesce(job.target, ''), 2000),
            format('submit task %s as job %s', job.task, ids[1]) || CASE WHEN cardinality(ids) > 1 THEN format(' and %s more', cardinality(ids) - 1) ELSE '' END, 'committed');
    END IF;
    RETURN ids;
END
$body$;

CREATE OR REPLACE AGGREGATE narugn._job_add(narugn.job, text[]) (SFUNC = narugn._job_sign, STYPE = narugn._submission, FINALFUNC = narugn._job_store);

CREATE OR REPLACE FUNCTION narugn._job_submit(kind text, task text, lo bigint, hi bigint, segment_size bigint, items text[],
    payload text[], target text, min_cells int, max_cells int, attempts int, timeout interval, pause interval) RETURNS uuid[]
LANGUAGE plpgsql AS $body$
DECLARE
    job narugn.job;
    forwards constant boolean := current_setting('narugn.forward', true) <> '';
    returns_set boolean;
    ids uuid[];
BEGIN
    job.admin := narugn._is_admin(); -- which refuses a stranger before anything else can
    target := coalesce(target, nullif(current_setting('narugn.target', true), ''));
    SELECT kind, task, lo, hi, segment_size, payload, target, min_cells, max_cells, attempts, timeout, pause, {{jobSettings}},
           (SELECT f.returns_set FROM narugn._job_functions AS f WHERE f.proname = ('task_' || task)::name AND f.name = task)
      INTO job.kind, job.task, job.lo, job.hi, job.segment_size, job.payload, job.target, job.min_cells, job.max_cells, job.attempts,
           job.timeout, job.pause, job.settings, returns_set;
    job.is_logic := returns_set IS NOT NULL;
    IF kind = 'each' AND NOT returns_set THEN
        RAISE wrong_object_type USING MESSAGE = format('task_%s always returns one row, so job_each would never end', task),
            HINT = 'Declare it RETURNS SETOF text, and return no rows when the cell has nothing left to do.';
    END IF;
    IF forwards THEN
        job.settings := job.settings || coalesce(narugn._forwarded()::jsonb, '{}');
    END IF;
    -- Only the process reads targets, checks forwarded settings, and knows which programs the cells allow.
    IF task <> '' AND (target IS NOT NULL OR forwards OR NOT job.is_logic) THEN
        PERFORM narugn._ask('job_check', json_build_object('task', task, 'is_logic', job.is_logic, 'target', target,
            'functions', CASE WHEN NOT job.is_logic THEN ARRAY(SELECT name FROM narugn._job_functions) END));
    END IF;
    ids := narugn._job_add(job, items);
    PERFORM narugn._wake('jobs');
    RETURN ids;
END
$body$;

CREATE OR REPLACE VIEW narugn._job_functions AS
SELECT substr(proname, length('task_') + 1) AS name, provolatile <> 'v' AS pure, proretset AS returns_set, proname
  FROM pg_proc
 WHERE pronamespace = to_regnamespace('narugn_logic') AND proname LIKE 'task\_%' AND prokind = 'f'
   AND ARRAY(SELECT unnest(proargtypes)) = ARRAY['int8', 'int8', 'text[]']::regtype[]::oid[];

CREATE OR REPLACE FUNCTION narugn.job_submit(task text, lo bigint, hi bigint, segment_size bigint DEFAULT NULL,
    payload text[] DEFAULT '{}', target text DEFAULT NULL, min_cells int DEFAULT 1, max_cells int DEFAULT NULL,
    attempts int DEFAULT 3, timeout interval DEFAULT NULL) RETURNS uuid
LANGUAGE sql AS $body$
    SELECT (narugn._job_submit('range', task, lo, hi, segment_size, NULL, payload, target, min_cells, max_cells, attempts, timeout, '0'))[1]
$body$;
COMMENT ON FUNCTION narugn.job_submit IS 'Cuts lo..hi into segments for the free cells, and returns the job''s id';

CREATE OR REPLACE FUNCTION narugn.job_map(task text, items text[],
    payload text[] DEFAULT '{}', target text DEFAULT NULL, min_cells int DEFAULT 1, max_cells int DEFAULT NULL,
    attempts int DEFAULT 3, timeout interval DEFAULT NULL) RETURNS uuid
LANGUAGE sql AS $body$
    SELECT (narugn._job_submit('map', task, 1, cardinality(items), 1, items, payload, target, min_cells, max_cells, attempts, timeout, '0'))[1]
$body$;
COMMENT ON FUNCTION narugn.job_map IS 'As job_submit, with one segment for each item';

CREATE OR REPLACE FUNCTION narugn.job_submit_many(task text, items text[], payload text[] DEFAULT '{}', target text DEFAULT NULL,
    attempts int DEFAULT 3, timeout interval DEFAULT NULL) RETURNS SETOF uuid
LANGUAGE sql AS $body$
    SELECT unnest(narugn._job_submit('many', task, 1, cardinality(items), 1, items, payload, target, 1, NULL, attempts, timeout, '0'))
$body$;
COMMENT ON FUNCTION narugn.job_submit_many IS 'As job_map, but each item is a job of its own; returns their ids in order';

CREATE OR REPLACE FUNCTION narugn.job_each(task text, payload text[] DEFAULT '{}', target text DEFAULT NULL,
    max_cells int DEFAULT NULL, pause interval DEFAULT '0') RETURNS uuid
LANGUAGE sql AS $body$
    SELECT (narugn._job_submit('each', task, 1, 1e18::bigint, 1, NULL, payload, target, 1, max_cells, 3, NULL, pause))[1]
$body$;
COMMENT ON FUNCTION narugn.job_each IS 'Has every cell repeat a Logic task on its own data until it returns no rows';

REVOKE ALL ON FUNCTION narugn._job_sign, narugn._job_store FROM PUBLIC, narugn_user, narugn_admin;
GRANT EXECUTE ON FUNCTION narugn._job_add TO PUBLIC;
GRANT SELECT ON narugn._job_functions TO narugn_admin, narugn_user;

REVOKE ALL ON narugn.job, narugn.job_item, narugn.job_result, narugn.job_batch, narugn.job_forgotten, narugn.job_retention FROM PUBLIC, narugn_user;
GRANT SELECT ON narugn.job TO narugn_admin;

-- What a job holds may come from tables that other users cannot read. Views hide it, here and in
-- _job_status, because row security would make a backup role's pg_dump fail or leave jobs out.
CREATE OR REPLACE VIEW narugn._job_batch_user WITH (security_barrier) AS
SELECT job, admin, batch, output, role FROM narugn.job_batch WHERE NOT admin AND role IN ('', (SELECT narugn._user_of(current_user)));
ALTER VIEW narugn._job_batch_user ALTER role SET DEFAULT narugn._user_of(current_user);
REVOKE ALL ON narugn._job_batch_user FROM PUBLIC, narugn_user;
GRANT SELECT, INSERT (job, batch, output) ON narugn._job_batch_user TO narugn_user;
