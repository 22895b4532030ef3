--
-- PostgreSQL database dump
--

\restrict 5MEP4ep11UE8Vu7j2oUJ4w98dRgJHta94An573cscrVQRdtwuAxgRIDr9VcI8a5

-- Dumped from database version 15.20 (Debian 15.20-0+deb12u1)
-- Dumped by pg_dump version 15.20 (Debian 15.20-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: narugn; Type: SCHEMA; Schema: -; Owner: postgres
--

CREATE SCHEMA narugn;


ALTER SCHEMA narugn OWNER TO postgres;

--
-- Name: narugn_logic; Type: SCHEMA; Schema: -; Owner: postgres
--

CREATE SCHEMA narugn_logic;


ALTER SCHEMA narugn_logic OWNER TO postgres;

--
-- Name: dblink; Type: EXTENSION; Schema: -; Owner: -
--

CREATE EXTENSION IF NOT EXISTS dblink WITH SCHEMA narugn;


--
-- Name: EXTENSION dblink; Type: COMMENT; Schema: -; Owner: 
--

COMMENT ON EXTENSION dblink IS 'connect to other PostgreSQL databases from within a database';


--
-- Name: cds; Type: TYPE; Schema: narugn; Owner: postgres
--

CREATE TYPE narugn.cds AS (
	x integer,
	y integer
);


ALTER TYPE narugn.cds OWNER TO postgres;

--
-- Name: cdt; Type: TYPE; Schema: narugn; Owner: postgres
--

CREATE TYPE narugn.cdt AS (
	c narugn.cds,
	t timestamp with time zone
);


ALTER TYPE narugn.cdt OWNER TO postgres;

--
-- Name: _ask(text, json); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._ask(op text, args json) RETURNS SETOF json
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        '' || op || '', args, clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(answer json);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn._ask(op text, args json) OWNER TO postgres;

--
-- Name: _close_door(text, text, text, boolean); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._close_door(door text, code text DEFAULT NULL::text, message text DEFAULT NULL::text, committing boolean DEFAULT false) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    broken boolean;
BEGIN
    IF door = ANY ("narugn".dblink_get_connections()) THEN
        -- dblink gives this code to a broken connection.
        broken := code = '08006' AND message NOT LIKE 'cell %';
        PERFORM "narugn".dblink_disconnect(door);
    END IF;
    IF committing AND (broken OR code = '57014') THEN
        RAISE statement_completion_unknown USING
            MESSAGE = 'the call was cut off while committing, so the change may be on every cell, some or none',
            DETAIL = 'The outcome on every cell is unknown: ' || message,
            HINT = 'Check the cells, then run the change on those that lack it, with a target.';
    ELSIF broken THEN
        RAISE connection_failure USING
            MESSAGE = format('the Narugn process of cell %s went away during the call', narugn.here()),
            DETAIL = 'The outcome on every cell is unknown: ' || message,
            HINT = 'Start it again with "narugn serve" (or "narugn up").';
    END IF;
    RETURN door;
END
$$;


ALTER FUNCTION narugn._close_door(door text, code text, message text, committing boolean) OWNER TO postgres;

--
-- Name: _configure(text, json); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._configure(op text, args json) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING MESSAGE = format('cannot run %s in a read-only transaction', op),
            HINT = 'To run it on other cells, use exec.';
    END IF;
    PERFORM narugn._ask(op, args);
END
$$;


ALTER FUNCTION narugn._configure(op text, args json) OWNER TO postgres;

--
-- Name: _connect(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._connect(role text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    door narugn.door;
    reason text;
BEGIN
    SELECT * INTO door FROM narugn.door
     WHERE server_start = pg_postmaster_start_time() AND database_id = (SELECT oid FROM pg_database WHERE datname = current_database());
    IF FOUND THEN
        BEGIN
            -- The process keeps last_call() by backend, so that it outlives a connection, and is told
            -- when the pid is a new session's. A rollback can empty a setting, but not make it unknown again.
            PERFORM "narugn".dblink_connect('narugn_' || role, format(
                '%s user=narugn:%s password=%s application_name=%s', door.conninfo, role,
                CASE role WHEN 'admin' THEN door.admin_token ELSE door.user_token END,
                CASE WHEN current_setting('narugn.inside', true) = 'on' THEN 'inside'
                     WHEN current_setting('narugn.session', true) IS NULL THEN 'new:' || pg_backend_pid()
                     ELSE pg_backend_pid()::text END));
            PERFORM set_config('narugn.session', '', false);
            RETURN;
        EXCEPTION WHEN sqlclient_unable_to_establish_sqlconnection THEN
            GET STACKED DIAGNOSTICS reason = PG_EXCEPTION_DETAIL;
        END;
    END IF;
    RAISE sqlclient_unable_to_establish_sqlconnection USING
        MESSAGE = format('the Narugn process of %s is not running, or this database cannot reach it',
                         coalesce('cell ' || narugn.here()::text, 'this database')),
        DETAIL = coalesce(reason, 'No process has this database open.'),
        HINT = 'Start it with "narugn serve" (or "narugn up"). If it runs, check its --sql-listen and --sql-advertise.';
END
$$;


ALTER FUNCTION narugn._connect(role text) OWNER TO postgres;

--
-- Name: _connect_admin(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._connect_admin() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$ BEGIN PERFORM narugn._connect('admin'); END $$;


ALTER FUNCTION narugn._connect_admin() OWNER TO postgres;

--
-- Name: _connect_user(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._connect_user() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$ BEGIN PERFORM narugn._connect('user'); END $$;


ALTER FUNCTION narugn._connect_user() OWNER TO postgres;

--
-- Name: _forwarded(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._forwarded() RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT json_strip_nulls(json_object_agg(name, current_setting(name, true)))
              FROM regexp_split_to_table(current_setting('narugn.forward'), '[\s,]+') AS name
             WHERE name <> '');
END
$$;


ALTER FUNCTION narugn._forwarded() OWNER TO postgres;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: job; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.job (
    id uuid NOT NULL,
    kind text NOT NULL,
    task text NOT NULL,
    is_logic boolean NOT NULL,
    lo bigint NOT NULL,
    hi bigint NOT NULL,
    segment_size bigint NOT NULL,
    payload text[] NOT NULL,
    largest_item integer DEFAULT 0 NOT NULL,
    target text,
    min_cells integer DEFAULT 1 NOT NULL,
    max_cells integer,
    attempts integer DEFAULT 3 NOT NULL,
    timeout interval,
    pause interval DEFAULT '00:00:00'::interval NOT NULL,
    admin boolean NOT NULL,
    settings jsonb NOT NULL,
    submitted_by text NOT NULL,
    submitted_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    state text DEFAULT 'waiting'::text NOT NULL,
    logic_version bigint DEFAULT 0 NOT NULL,
    logic_hash text DEFAULT ''::text NOT NULL,
    done bigint DEFAULT 0 NOT NULL,
    total bigint NOT NULL,
    done_through bigint DEFAULT 0 NOT NULL,
    handed_out bigint DEFAULT 0 NOT NULL,
    open jsonb DEFAULT '[]'::jsonb NOT NULL,
    cells_at_work integer DEFAULT 0 NOT NULL,
    waiting_for text,
    last_error jsonb,
    started_at timestamp with time zone,
    ended_at timestamp with time zone,
    CONSTRAINT job_kind_check CHECK ((kind = ANY (ARRAY['range'::text, 'map'::text, 'each'::text]))),
    CONSTRAINT job_state_check CHECK ((state = ANY (ARRAY['waiting'::text, 'running'::text, 'done'::text, 'failed'::text, 'cancelled'::text])))
);


ALTER TABLE narugn.job OWNER TO postgres;

--
-- Name: _job_add(narugn.job, text[], boolean); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_add(job narugn.job, items text[], admin boolean) RETURNS uuid
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
    NOTIFY narugn_job_submitted;
    RETURN id;
END
$$;


ALTER FUNCTION narugn._job_add(job narugn.job, items text[], admin boolean) OWNER TO postgres;

--
-- Name: _job_add_admin(narugn.job, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_add_admin(job narugn.job, items text[]) RETURNS uuid
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$ SELECT narugn._job_add(job, items, true) $$;


ALTER FUNCTION narugn._job_add_admin(job narugn.job, items text[]) OWNER TO postgres;

--
-- Name: _job_add_user(narugn.job, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_add_user(job narugn.job, items text[]) RETURNS uuid
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$ SELECT narugn._job_add(job, items, false) $$;


ALTER FUNCTION narugn._job_add_user(job narugn.job, items text[]) OWNER TO postgres;

--
-- Name: _job_id(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_id() RETURNS uuid
    LANGUAGE sql
    AS $$
    SELECT (left(gen_random_uuid()::text, 28) || left(encode(sha256(convert_to(narugn.here()::text, 'UTF8')), 'hex'), 8))::uuid
$$;


ALTER FUNCTION narugn._job_id() OWNER TO postgres;

--
-- Name: _job_request(uuid, bigint, bigint); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_request(id uuid, first bigint DEFAULT NULL::bigint, last bigint DEFAULT NULL::bigint) RETURNS json
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM narugn._job_require(id IS NOT NULL, 'the job''s id is NULL', 'The view narugn.jobs lists the jobs.');
    RETURN json_build_object('id', id, 'first', first, 'last', last,
        'seen', EXISTS (SELECT FROM narugn._job_status AS job WHERE job.id = _job_request.id));
END
$$;


ALTER FUNCTION narugn._job_request(id uuid, first bigint, last bigint) OWNER TO postgres;

--
-- Name: _job_require(boolean, text, text, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_require(holds boolean, message text, hint text, code text DEFAULT '22023'::text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
    END IF;
END
$$;


ALTER FUNCTION narugn._job_require(holds boolean, message text, hint text, code text) OWNER TO postgres;

--
-- Name: _job_submit(text, text, bigint, bigint, bigint, text[], text[], text, integer, integer, integer, interval, interval); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_submit(kind text, task text, lo bigint, hi bigint, segment_size bigint, items text[], payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval, pause interval) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
DECLARE
    job narugn.job;
    forwards constant boolean := current_setting('narugn.forward', true) <> '';
BEGIN
    PERFORM narugn._job_require(pg_has_role('narugn_user', 'USAGE'),
        format('role %I may not use Narugn', current_user), format('An admin can allow it with GRANT narugn_user TO %I.', current_user), '42501');
    SELECT kind, task, lo, hi, segment_size, payload, target, min_cells, max_cells, attempts, timeout, pause
      INTO job.kind, job.task, job.lo, job.hi, job.segment_size, job.payload, job.target, job.min_cells, job.max_cells, job.attempts, job.timeout, job.pause;
    job.is_logic := EXISTS (SELECT FROM narugn._job_functions WHERE name = task);
    PERFORM narugn._job_require(kind <> 'each' OR NOT EXISTS (SELECT FROM narugn._job_functions WHERE name = task AND NOT returns_set),
        format('task_%s always returns one row, so job_each would never end', task),
        'Declare it RETURNS SETOF text, and return no rows when the cell has nothing left to do.', '42809');
    job.settings := jsonb_build_object('TimeZone', current_setting('TimeZone'));
    IF forwards THEN
        job.settings := job.settings || coalesce(narugn._forwarded()::jsonb, '{}');
    END IF;
    -- Only the process reads targets, checks forwarded settings, and knows which programs the cells allow.
    IF task <> '' AND (target IS NOT NULL OR forwards OR NOT job.is_logic) THEN
        PERFORM narugn._ask('job_check', json_build_object('task', task, 'is_logic', job.is_logic, 'target', target,
            'functions', ARRAY(SELECT name FROM narugn._job_functions)));
    END IF;
    IF pg_has_role('narugn_admin', 'USAGE') THEN
        RETURN narugn._job_add_admin(job, items);
    END IF;
    RETURN narugn._job_add_user(job, items);
END
$$;


ALTER FUNCTION narugn._job_submit(kind text, task text, lo bigint, hi bigint, segment_size bigint, items text[], payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval, pause interval) OWNER TO postgres;

--
-- Name: _mark_state(regclass, "char"[], text, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._mark_state(relation regclass, kinds "char"[], noun text, carry text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    found_as pg_class;
BEGIN
    IF current_setting('narugn.loading', true) IS DISTINCT FROM 'on' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('state_%s works only inside a Logic script', noun),
            HINT = 'Put the call after the CREATE in the script, and load that with "narugn logic deploy".';
    END IF;
    SELECT * INTO found_as FROM pg_class WHERE oid = relation;
    IF NOT FOUND OR found_as.relkind <> ALL (kinds) THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a %s', coalesce(relation::text, 'NULL'), noun);
    ELSIF found_as.relnamespace <> 'narugn_logic'::regnamespace THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s cannot be State, since it is not in schema narugn_logic', relation),
            HINT = format('Call state_%s after the script has created the %s.', noun, noun);
    ELSIF found_as.relispartition THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is a partition', relation),
            HINT = format('Mark %s: its partitions are State with it.', pg_partition_root(relation));
    END IF;
    INSERT INTO narugn.logic_mark VALUES (relation, carry, current_query());
END
$$;


ALTER FUNCTION narugn._mark_state(relation regclass, kinds "char"[], noun text, carry text) OWNER TO postgres;

--
-- Name: _open_door(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._open_door(door text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF door = ANY ("narugn".dblink_get_connections()) THEN
        door := narugn._close_door(door);
    END IF;
    IF door = 'narugn_admin' THEN
        PERFORM narugn._connect_admin();
    ELSIF door = 'narugn_user' THEN
        PERFORM narugn._connect_user();
    ELSE
        RAISE insufficient_privilege USING
            MESSAGE = format('role %I may not use Narugn', current_user),
            HINT = format('An admin can allow it with GRANT narugn_user TO %I.', current_user);
    END IF;
END
$$;


ALTER FUNCTION narugn._open_door(door text) OWNER TO postgres;

--
-- Name: _post(text, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._post(channel text, payload text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF octet_length(channel) NOT BETWEEN 1 AND 63 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a channel''s name has 1 to 63 bytes',
            HINT = 'Give the name that the sessions LISTEN on.';
    ELSIF octet_length(payload) > 7999 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the payload has %s bytes, and PostgreSQL allows 7999', octet_length(payload)),
            HINT = 'Store the data in a table and send its key.';
    END IF;
    INSERT INTO narugn.outbox (once, channel, payload)
    VALUES (sha256(convert_to(ROW(pg_current_xact_id(), channel, payload)::text, 'UTF8')), channel, payload)
    ON CONFLICT DO NOTHING;
    NOTIFY narugn_outbox;
END
$$;


ALTER FUNCTION narugn._post(channel text, payload text) OWNER TO postgres;

--
-- Name: _prepare_login(boolean); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._prepare_login(new_password boolean, OUT login text, OUT password text) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    SELECT 'narugn_login_' || oid INTO login FROM pg_database WHERE datname = current_database();
    IF to_regrole(login) IS NULL THEN
        EXECUTE format('CREATE ROLE %I LOGIN IN ROLE narugn_user', login);
        new_password := true;
    END IF;
    EXECUTE format('ALTER ROLE %I RESET ALL', login);
    EXECUTE format('ALTER ROLE %I IN DATABASE %I RESET ALL', login, current_database());
    IF new_password THEN
        password := gen_random_uuid();
        BEGIN
            EXECUTE format('ALTER ROLE %I PASSWORD %L', login, password);
        EXCEPTION WHEN query_canceled OR OTHERS THEN
            -- Raised anew, because the first error's context quotes the statement.
            RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM;
        END;
    END IF;
END
$$;


ALTER FUNCTION narugn._prepare_login(new_password boolean, OUT login text, OUT password text) OWNER TO postgres;

--
-- Name: _raise(text, json); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._raise(level text, notice json) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    code text := notice ->> 'code';
    message text := notice ->> 'message';
    detail text := notice ->> 'detail';
BEGIN
    IF level = 'WARNING' AND detail IS NOT NULL THEN
        RAISE WARNING USING ERRCODE = code, MESSAGE = message, DETAIL = detail;
    ELSIF level = 'WARNING' THEN
        RAISE WARNING USING ERRCODE = code, MESSAGE = message;
    ELSIF detail IS NOT NULL THEN
        RAISE NOTICE USING MESSAGE = message, DETAIL = detail;
    ELSE
        RAISE NOTICE USING MESSAGE = message;
    END IF;
END
$$;


ALTER FUNCTION narugn._raise(level text, notice json) OWNER TO postgres;

--
-- Name: _refuse_late_write(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._refuse_late_write() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RAISE serialization_failure USING
        MESSAGE = format('a load of Logic replaced State table %I while this statement waited for it', TG_TABLE_NAME),
        HINT = 'Run the transaction again.';
END
$$;


ALTER FUNCTION narugn._refuse_late_write() OWNER TO postgres;

--
-- Name: _retype(text[], text[], text, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._retype(wanted text[], given text[], objection text, cell text) RETURNS text[]
    LANGUAGE plpgsql
    AS $_$
DECLARE
    parts text[] := regexp_match(objection, 'expected type (.+) in column (?:".*" \(position )?(\d+)\)?\.$');
    fitted text := '_' || parts[2] || ' ' || parts[1];
BEGIN
    IF parts IS NULL OR wanted[parts[2]::int] = fitted
       OR (parts[2] = '1' AND parts[1]::regtype <> 'text'::regtype) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('the column list after AS does not fit the columns that cell %s returns', cell),
            DETAIL = objection,
            HINT = format('The cell comes first, then the query''s columns: AS t(%s). Or use query_json, which needs no list.',
                          array_to_string(given, ', '));
    END IF;
    wanted[parts[2]::int] := fitted;
    RETURN wanted;
END
$_$;


ALTER FUNCTION narugn._retype(wanted text[], given text[], objection text, cell text) OWNER TO postgres;

--
-- Name: api_connect(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.api_connect(address text) RETURNS void
    LANGUAGE sql
    AS $$ SELECT narugn._configure('api_connect', json_build_object('address', address)) $$;


ALTER FUNCTION narugn.api_connect(address text) OWNER TO postgres;

--
-- Name: FUNCTION api_connect(address text); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.api_connect(address text) IS 'Merges this cluster with that of the cell process at host:port';


--
-- Name: cell_stats(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.cell_stats() RETURNS TABLE(c narugn.cds, calls bigint, calls_per_second double precision, latency interval, errors bigint, segments bigint, segments_per_second double precision, segment_latency interval, segment_errors bigint, pool_open integer, pool_busy integer, pool_waiting integer, pool_limit integer, uptime interval)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'cell_stats', NULL::json, clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(c narugn.cds,
     calls bigint, calls_per_second double precision, latency interval, errors bigint,
     segments bigint, segments_per_second double precision, segment_latency interval, segment_errors bigint,
     pool_open integer, pool_busy integer, pool_waiting integer, pool_limit integer, uptime interval);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.cell_stats() OWNER TO postgres;

--
-- Name: FUNCTION cell_stats(); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.cell_stats() IS 'Each cell''s calls, segments, latency, errors and pool use';


--
-- Name: configure_cell(narugn.cds, text, narugn.cds); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.configure_cell(cell narugn.cds, local_connstr text, at narugn.cds DEFAULT NULL::narugn.cds) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT narugn._configure('configure_cell', json_build_object('like', coalesce(cell::text, ''),
        'local_connstr', local_connstr, 'at', at::text))
$$;


ALTER FUNCTION narugn.configure_cell(cell narugn.cds, local_connstr text, at narugn.cds) OWNER TO postgres;

--
-- Name: FUNCTION configure_cell(cell narugn.cds, local_connstr text, at narugn.cds); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.configure_cell(cell narugn.cds, local_connstr text, at narugn.cds) IS 'Makes this database one more cell of the given cell''s server';


--
-- Name: configure_cell(text, text, polygon, text, text, narugn.cds); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.configure_cell(short_name text, full_name text, polygon polygon, connstr text, local_connstr text, at narugn.cds DEFAULT NULL::narugn.cds) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT narugn._configure('configure_cell', json_build_object('name', short_name, 'full_name', full_name,
        'polygon', polygon::text, 'connstr', connstr, 'local_connstr', local_connstr, 'at', at::text))
$$;


ALTER FUNCTION narugn.configure_cell(short_name text, full_name text, polygon polygon, connstr text, local_connstr text, at narugn.cds) OWNER TO postgres;

--
-- Name: FUNCTION configure_cell(short_name text, full_name text, polygon polygon, connstr text, local_connstr text, at narugn.cds); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.configure_cell(short_name text, full_name text, polygon polygon, connstr text, local_connstr text, at narugn.cds) IS 'Makes this database the first cell of a server';


--
-- Name: drop_set_aside(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.drop_set_aside(name text) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    aside record;
BEGIN
    SELECT s.kind, s.relation INTO aside FROM narugn.logic_state AS s
     WHERE s.set_aside_by IS NOT NULL AND s.name IN (drop_set_aside.name, quote_ident(drop_set_aside.name));
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    -- Just after a load, the old Logic's views may still be on it. CASCADE would take a user's too.
    FOR tries IN 1..200 LOOP
        EXIT WHEN NOT EXISTS (SELECT FROM narugn.logic_retired WHERE NOT swept);
        PERFORM pg_sleep(0.05);
    END LOOP;
    EXECUTE format('DROP %s %s', aside.kind, aside.relation);
    NOTIFY narugn_sweep; -- its types can go too
    RETURN true;
END
$$;


ALTER FUNCTION narugn.drop_set_aside(name text) OWNER TO postgres;

--
-- Name: FUNCTION drop_set_aside(name text); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.drop_set_aside(name text) IS 'Drops a set-aside table or sequence on this cell, for good; false if there is none';


--
-- Name: exec(text, text, text[], boolean, integer); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.exec(sql text, target text DEFAULT NULL::text, params text[] DEFAULT '{}'::text[], atomic boolean DEFAULT true, parallel integer DEFAULT NULL::integer) RETURNS TABLE(c narugn.cds, rows bigint)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'exec', json_build_object('sql', sql, 'target', target, 'params', params, 'atomic', exec.atomic, 'parallel', exec.parallel,
        'read_only', current_setting('transaction_read_only')::boolean, 'pid', pg_backend_pid(),
        'progress', current_setting('narugn.progress', true)), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(c narugn.cds, n bigint);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.exec(sql text, target text, params text[], atomic boolean, parallel integer) OWNER TO postgres;

--
-- Name: FUNCTION exec(sql text, target text, params text[], atomic boolean, parallel integer); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.exec(sql text, target text, params text[], atomic boolean, parallel integer) IS 'Runs writes or DDL on every cell, everywhere or nowhere';


--
-- Name: execute_on(text, text, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.execute_on(target text, cell_function text, VARIADIC payload text[] DEFAULT '{}'::text[]) RETURNS TABLE(c narugn.cds, z bigint, dt interval, output text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'execute', json_build_object('function', cell_function, 'payload', payload::text, 'target', target), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(c narugn.cds, z bigint, dt interval, output text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.execute_on(target text, cell_function text, VARIADIC payload text[]) OWNER TO postgres;

--
-- Name: FUNCTION execute_on(target text, cell_function text, VARIADIC payload text[]); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.execute_on(target text, cell_function text, VARIADIC payload text[]) IS 'As execute_sync, on the target''s cells';


--
-- Name: execute_sync(text, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.execute_sync(cell_function text, VARIADIC payload text[] DEFAULT '{}'::text[]) RETURNS TABLE(c narugn.cds, z bigint, dt interval, output text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'execute', json_build_object('function', cell_function, 'payload', payload::text), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(c narugn.cds, z bigint, dt interval, output text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.execute_sync(cell_function text, VARIADIC payload text[]) OWNER TO postgres;

--
-- Name: FUNCTION execute_sync(cell_function text, VARIADIC payload text[]); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.execute_sync(cell_function text, VARIADIC payload text[]) IS 'Runs a cell function on every cell';


--
-- Name: execute_sync_abs(text, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.execute_sync_abs(cell_function text, VARIADIC payload text[] DEFAULT '{}'::text[]) RETURNS TABLE(c narugn.cds, z bigint, t timestamp with time zone, output text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'execute', json_build_object('function', cell_function, 'payload', payload::text, 'absolute', true), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(c narugn.cds, z bigint, t timestamptz, output text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.execute_sync_abs(cell_function text, VARIADIC payload text[]) OWNER TO postgres;

--
-- Name: FUNCTION execute_sync_abs(cell_function text, VARIADIC payload text[]); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.execute_sync_abs(cell_function text, VARIADIC payload text[]) IS 'As execute_sync, with the time at which each row was made';


--
-- Name: here(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.here() RETURNS narugn.cds
    LANGUAGE sql STABLE SECURITY DEFINER PARALLEL SAFE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$ SELECT ROW(x, y)::narugn.cds FROM narugn.cell $$;


ALTER FUNCTION narugn.here() OWNER TO postgres;

--
-- Name: FUNCTION here(); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.here() IS 'This cell''s coordinates';


--
-- Name: job_cancel(uuid); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_cancel(id uuid) RETURNS void
    LANGUAGE sql
    AS $$ SELECT narugn._configure('job_cancel', narugn._job_request(id)) $$;


ALTER FUNCTION narugn.job_cancel(id uuid) OWNER TO postgres;

--
-- Name: FUNCTION job_cancel(id uuid); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_cancel(id uuid) IS 'Stops a job''s segments on every cell';


--
-- Name: job_delete(uuid); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_delete(id uuid) RETURNS void
    LANGUAGE sql
    AS $$ SELECT narugn._configure('job_delete', narugn._job_request(id)) $$;


ALTER FUNCTION narugn.job_delete(id uuid) OWNER TO postgres;

--
-- Name: FUNCTION job_delete(id uuid); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_delete(id uuid) IS 'Stops a job and removes it with its results';


--
-- Name: job_each(text, text[], text, integer, interval); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_each(task text, payload text[] DEFAULT '{}'::text[], target text DEFAULT NULL::text, max_cells integer DEFAULT NULL::integer, pause interval DEFAULT '00:00:00'::interval) RETURNS uuid
    LANGUAGE sql
    AS $$
    SELECT narugn._job_submit('each', task, 1, 1e18::bigint, 1, NULL, payload, target, 1, max_cells, 3, NULL, pause)
$$;


ALTER FUNCTION narugn.job_each(task text, payload text[], target text, max_cells integer, pause interval) OWNER TO postgres;

--
-- Name: FUNCTION job_each(task text, payload text[], target text, max_cells integer, pause interval); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_each(task text, payload text[], target text, max_cells integer, pause interval) IS 'Has every cell repeat a Logic task on its own data until it returns no rows';


--
-- Name: job_map(text, text[], text[], text, integer, integer, integer, interval); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_map(task text, items text[], payload text[] DEFAULT '{}'::text[], target text DEFAULT NULL::text, min_cells integer DEFAULT 1, max_cells integer DEFAULT NULL::integer, attempts integer DEFAULT 3, timeout interval DEFAULT NULL::interval) RETURNS uuid
    LANGUAGE sql
    AS $$
    SELECT narugn._job_submit('map', task, 1, cardinality(items), 1, items, payload, target, min_cells, max_cells, attempts, timeout, '0')
$$;


ALTER FUNCTION narugn.job_map(task text, items text[], payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval) OWNER TO postgres;

--
-- Name: FUNCTION job_map(task text, items text[], payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_map(task text, items text[], payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval) IS 'As job_submit, with one segment for each item';


--
-- Name: job_results(uuid, bigint, bigint); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_results(id uuid, from_segment bigint DEFAULT NULL::bigint, to_segment bigint DEFAULT NULL::bigint) RETURNS TABLE(segment bigint, c narugn.cds, z bigint, output text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'job_results', narugn._job_request(id, from_segment, to_segment), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(segment bigint, c narugn.cds, z bigint, output text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.job_results(id uuid, from_segment bigint, to_segment bigint) OWNER TO postgres;

--
-- Name: FUNCTION job_results(id uuid, from_segment bigint, to_segment bigint); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_results(id uuid, from_segment bigint, to_segment bigint) IS 'A job''s rows, in segment order';


--
-- Name: job_retry(uuid); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_retry(id uuid) RETURNS void
    LANGUAGE sql
    AS $$ SELECT narugn._configure('job_retry', narugn._job_request(id)) $$;


ALTER FUNCTION narugn.job_retry(id uuid) OWNER TO postgres;

--
-- Name: FUNCTION job_retry(id uuid); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_retry(id uuid) IS 'Resumes a failed or cancelled job, keeping its finished segments';


--
-- Name: job_segments(uuid, bigint, bigint); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_segments(id uuid, from_segment bigint DEFAULT NULL::bigint, to_segment bigint DEFAULT NULL::bigint) RETURNS TABLE(segment bigint, lo bigint, hi bigint, state text, c narugn.cds, attempts integer, last_error text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'job_segments', narugn._job_request(id, from_segment, to_segment), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(segment bigint, lo bigint, hi bigint, state text, c narugn.cds, attempts integer, last_error text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.job_segments(id uuid, from_segment bigint, to_segment bigint) OWNER TO postgres;

--
-- Name: FUNCTION job_segments(id uuid, from_segment bigint, to_segment bigint); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_segments(id uuid, from_segment bigint, to_segment bigint) IS 'Each segment''s range, state, cell, attempts and last error';


--
-- Name: _job_status; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn._job_status WITH (security_barrier='true') AS
 SELECT job.id,
    narugn.here() AS home,
    job.task,
    job.state,
    job.done AS segments_done,
    job.total AS segments_total,
    job.cells_at_work,
    (job.last_error ->> 'message'::text) AS last_error,
    job.waiting_for,
    job.done_through,
    job.kind,
        CASE
            WHEN (job.kind = 'range'::text) THEN job.segment_size
            ELSE NULL::bigint
        END AS segment_size,
    job.target,
    NULLIF(job.logic_version, 0) AS logic_version,
    job.submitted_by,
    job.submitted_at,
    job.started_at,
    job.ended_at
   FROM narugn.job
  WHERE ((NOT job.admin) OR has_table_privilege(('narugn.job'::regclass)::oid, 'SELECT'::text));


ALTER TABLE narugn._job_status OWNER TO postgres;

--
-- Name: job_status(uuid); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_status(id uuid) RETURNS SETOF narugn._job_status
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN QUERY SELECT * FROM narugn._job_status AS job WHERE job.id = job_status.id;
    IF NOT FOUND THEN
        RETURN QUERY SELECT job.* FROM narugn._ask('job_status', narugn._job_request(id)) AS answer,
                                       json_populate_record(NULL::narugn._job_status, answer) AS job;
    END IF;
END
$$;


ALTER FUNCTION narugn.job_status(id uuid) OWNER TO postgres;

--
-- Name: FUNCTION job_status(id uuid); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_status(id uuid) IS 'How far a job has come';


--
-- Name: job_submit(text, bigint, bigint, bigint, text[], text, integer, integer, integer, interval); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_submit(task text, lo bigint, hi bigint, segment_size bigint DEFAULT NULL::bigint, payload text[] DEFAULT '{}'::text[], target text DEFAULT NULL::text, min_cells integer DEFAULT 1, max_cells integer DEFAULT NULL::integer, attempts integer DEFAULT 3, timeout interval DEFAULT NULL::interval) RETURNS uuid
    LANGUAGE sql
    AS $$
    SELECT narugn._job_submit('range', task, lo, hi, segment_size, NULL, payload, target, min_cells, max_cells, attempts, timeout, '0')
$$;


ALTER FUNCTION narugn.job_submit(task text, lo bigint, hi bigint, segment_size bigint, payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval) OWNER TO postgres;

--
-- Name: FUNCTION job_submit(task text, lo bigint, hi bigint, segment_size bigint, payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_submit(task text, lo bigint, hi bigint, segment_size bigint, payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval) IS 'Cuts lo..hi into segments for the free cells, and returns the job''s id';


--
-- Name: job_wait(uuid); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_wait(id uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
$$;


ALTER FUNCTION narugn.job_wait(id uuid) OWNER TO postgres;

--
-- Name: FUNCTION job_wait(id uuid); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_wait(id uuid) IS 'Blocks until a job ends, and raises its failure';


--
-- Name: last_call(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.last_call() RETURNS TABLE(c narugn.cds, outcome text, rows bigint, took interval, sqlstate text, message text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'last_call', NULL::json, clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(c narugn.cds, outcome text, n bigint, took interval, code text, message text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.last_call() OWNER TO postgres;

--
-- Name: FUNCTION last_call(); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.last_call() IS 'What became of this session''s last call on each cell';


--
-- Name: logic_deploy(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.logic_deploy(script text) RETURNS TABLE(change text, kind text, name text, cells narugn.cds[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'logic_deploy', json_build_object('script', script, 'read_only', current_setting('transaction_read_only')::boolean), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(what text, of_kind text, named text, on_cells narugn.cds[]);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.logic_deploy(script text) OWNER TO postgres;

--
-- Name: FUNCTION logic_deploy(script text); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.logic_deploy(script text) IS 'Loads a script on every cell, unless they have it already, and says what changed';


--
-- Name: logic_plan(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.logic_plan(script text) RETURNS TABLE(change text, kind text, name text, cells narugn.cds[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'logic_plan', json_build_object('script', script, 'read_only', current_setting('transaction_read_only')::boolean), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(what text, of_kind text, named text, on_cells narugn.cds[]);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.logic_plan(script text) OWNER TO postgres;

--
-- Name: FUNCTION logic_plan(script text); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.logic_plan(script text) IS 'Tries a script on every cell, rolls it back, and says what it would change';


--
-- Name: logic_rollback(bigint); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.logic_rollback(version bigint DEFAULT NULL::bigint) RETURNS TABLE(change text, kind text, name text, cells narugn.cds[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'logic_rollback', json_build_object('version', version, 'read_only', current_setting('transaction_read_only')::boolean), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(what text, of_kind text, named text, on_cells narugn.cds[]);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.logic_rollback(version bigint) OWNER TO postgres;

--
-- Name: FUNCTION logic_rollback(version bigint); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.logic_rollback(version bigint) IS 'Loads the script of an earlier version, by default the previous one, as a new version';


--
-- Name: notify_all(text, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.notify_all(channel text, payload text DEFAULT ''::text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM narugn._configure('notify_all', json_build_object('channel', channel));
    PERFORM narugn._post(coalesce(channel, ''), coalesce(payload, ''));
END
$$;


ALTER FUNCTION narugn.notify_all(channel text, payload text) OWNER TO postgres;

--
-- Name: FUNCTION notify_all(channel text, payload text); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.notify_all(channel text, payload text) IS 'As pg_notify, on every reachable cell';


--
-- Name: query(text, text, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.query(sql text, target text DEFAULT NULL::text, params text[] DEFAULT '{}'::text[]) RETURNS SETOF record
    LANGUAGE plpgsql
    AS $_$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
    _types text[];
    _wanted text[];
    _mismatch text;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'query', json_build_object('sql', sql, 'target', target, 'params', params), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        SELECT _note.level, _note.notice, _note.types INTO _level, _notice, _types
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
        CONTINUE WHEN _types IS NULL;
        _wanted := coalesce(_wanted, _types);
        -- A function cannot see the caller's column list; PostgreSQL's objection, which comes
        -- before any row is read, is the only way to learn the types that the caller wants.
        LOOP
            BEGIN
                RETURN QUERY EXECUTE $fetch$SELECT * FROM "narugn".dblink_get_result($1) AS page($fetch$
                    || array_to_string(_wanted, ',') || ')' USING _door;
                EXIT;
            EXCEPTION WHEN datatype_mismatch THEN
                GET STACKED DIAGNOSTICS _mismatch = PG_EXCEPTION_DETAIL;
                _wanted := narugn._retype(_wanted, _types, _mismatch, _notice ->> 'cell');
            END;
        END LOOP;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$_$;


ALTER FUNCTION narugn.query(sql text, target text, params text[]) OWNER TO postgres;

--
-- Name: FUNCTION query(sql text, target text, params text[]); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.query(sql text, target text, params text[]) IS 'Runs a read-only statement on every cell; the column list starts with c cds';


--
-- Name: query_columns(text, text, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.query_columns(sql text, target text DEFAULT NULL::text, params text[] DEFAULT '{}'::text[]) RETURNS TABLE("position" integer, name text, type text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'query_columns', json_build_object('sql', sql, 'target', target, 'params', params), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(n integer, name text, type text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.query_columns(sql text, target text, params text[]) OWNER TO postgres;

--
-- Name: FUNCTION query_columns(sql text, target text, params text[]); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.query_columns(sql text, target text, params text[]) IS 'The columns that query would return after c, without running it';


--
-- Name: query_json(text, text, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.query_json(sql text, target text DEFAULT NULL::text, params text[] DEFAULT '{}'::text[]) RETURNS TABLE(c narugn.cds, data jsonb)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _door text := CASE WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin'
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user' END;
    _request text;
    _committing boolean;
    _level text;
    _notice json;
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _door = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_door) = 1 OR "narugn".dblink_error_message(_door) <> 'OK'
             ELSE true END) THEN
        PERFORM narugn._open_door(_door);
    END IF;
    _request := json_build_array(
        'query_json', json_build_object('sql', sql, 'target', target, 'params', params), clock_timestamp(),
        current_setting('narugn.partial', true), current_setting('TimeZone'), current_setting('DateStyle'),
        current_setting('IntervalStyle'), current_setting('lock_timeout'),
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END)::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'the call''s arguments are larger than 64 MiB',
            HINT = 'Send them in several calls.';
    ELSIF "narugn".dblink_send_query(_door, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_door) AS _page(c narugn.cds, data jsonb);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_door) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level = 'COMMIT' THEN
            -- A two-step change commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_door) AS _end(nothing text);
            _committing := true;
            PERFORM "narugn".dblink_send_query(_door, 'commit');
        ELSIF _level IS NOT NULL THEN
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    -- The connection keeps its rights, so it stays open only for a session that has them itself,
    -- and not, say, through a SECURITY DEFINER function.
    IF NOT pg_has_role(session_user, _door, 'USAGE') THEN
        _door := narugn._close_door(_door);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _door := narugn._close_door(_door, SQLSTATE, SQLERRM, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.query_json(sql text, target text, params text[]) OWNER TO postgres;

--
-- Name: FUNCTION query_json(sql text, target text, params text[]); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.query_json(sql text, target text, params text[]) IS 'As query, with each row as JSON, so it needs no column list';


--
-- Name: remove_cell(narugn.cds); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.remove_cell(c narugn.cds) RETURNS void
    LANGUAGE sql
    AS $$ SELECT narugn._configure('remove_cell', json_build_object('at', c::text)) $$;


ALTER FUNCTION narugn.remove_cell(c narugn.cds) OWNER TO postgres;

--
-- Name: FUNCTION remove_cell(c narugn.cds); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.remove_cell(c narugn.cds) IS 'Makes the grid forget a cell';


--
-- Name: set_polygon(polygon); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.set_polygon(polygon polygon) RETURNS void
    LANGUAGE sql
    AS $$ SELECT narugn._configure('set_polygon', json_build_object('polygon', polygon::text)) $$;


ALTER FUNCTION narugn.set_polygon(polygon polygon) OWNER TO postgres;

--
-- Name: FUNCTION set_polygon(polygon polygon); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.set_polygon(polygon polygon) IS 'Reshapes this cell''s server';


--
-- Name: set_tag(text, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.set_tag(key text, value text) RETURNS void
    LANGUAGE sql
    AS $$ SELECT narugn._configure('set_tag', json_build_object('key', key, 'value', value)) $$;


ALTER FUNCTION narugn.set_tag(key text, value text) OWNER TO postgres;

--
-- Name: FUNCTION set_tag(key text, value text); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.set_tag(key text, value text) IS 'Tags this cell; NULL removes the tag';


--
-- Name: state_sequence(regclass); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.state_sequence(name regclass) RETURNS void
    LANGUAGE sql
    AS $$ SELECT narugn._mark_state(name, '{S}', 'sequence', NULL) $$;


ALTER FUNCTION narugn.state_sequence(name regclass) OWNER TO postgres;

--
-- Name: FUNCTION state_sequence(name regclass); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.state_sequence(name regclass) IS 'In a Logic script: keeps a sequence''s position from one load to the next';


--
-- Name: state_table(regclass, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.state_table(name regclass, carry text DEFAULT NULL::text) RETURNS void
    LANGUAGE sql
    AS $$ SELECT narugn._mark_state(name, '{r,p}', 'table', carry) $$;


ALTER FUNCTION narugn.state_table(name regclass, carry text) OWNER TO postgres;

--
-- Name: FUNCTION state_table(name regclass, carry text); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.state_table(name regclass, carry text) IS 'In a Logic script: keeps a table''s rows from one load to the next';


--
-- Name: cell_edition(text[], narugn.cdt[]); Type: FUNCTION; Schema: narugn_logic; Owner: postgres
--

CREATE FUNCTION narugn_logic.cell_edition(payload text[], walked narugn.cdt[], OUT z bigint, OUT t timestamp with time zone, OUT output text) RETURNS SETOF record
    LANGUAGE sql
    AS $$ SELECT 1::bigint, clock_timestamp(), 'second' $$;


ALTER FUNCTION narugn_logic.cell_edition(payload text[], walked narugn.cdt[], OUT z bigint, OUT t timestamp with time zone, OUT output text) OWNER TO postgres;

--
-- Name: cell_path(text[], narugn.cdt[]); Type: FUNCTION; Schema: narugn_logic; Owner: postgres
--

CREATE FUNCTION narugn_logic.cell_path(payload text[], walked narugn.cdt[], OUT z bigint, OUT t timestamp with time zone, OUT output text) RETURNS SETOF record
    LANGUAGE sql
    AS $$ SELECT 1::bigint, clock_timestamp(), string_agg(c::text, ' ') FROM unnest(walked) $$;


ALTER FUNCTION narugn_logic.cell_path(payload text[], walked narugn.cdt[], OUT z bigint, OUT t timestamp with time zone, OUT output text) OWNER TO postgres;

--
-- Name: task_squares(bigint, bigint, text[]); Type: FUNCTION; Schema: narugn_logic; Owner: postgres
--

CREATE FUNCTION narugn_logic.task_squares(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
    LANGUAGE plpgsql
    AS $$
BEGIN
    WHILE lo > payload[1]::bigint AND NOT EXISTS (SELECT FROM public.gate) LOOP
        PERFORM pg_sleep(0.1);
    END LOOP;
    RETURN QUERY SELECT (n * n)::text FROM generate_series(lo, hi) n;
END $$;


ALTER FUNCTION narugn_logic.task_squares(lo bigint, hi bigint, payload text[]) OWNER TO postgres;

--
-- Name: job_batch; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.job_batch (
    job uuid NOT NULL,
    admin boolean DEFAULT false NOT NULL,
    batch bigint NOT NULL,
    output text[] NOT NULL
);


ALTER TABLE narugn.job_batch OWNER TO postgres;

--
-- Name: _job_batch_user; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn._job_batch_user WITH (security_barrier='true') AS
 SELECT job_batch.job,
    job_batch.admin,
    job_batch.batch,
    job_batch.output
   FROM narugn.job_batch
  WHERE (NOT job_batch.admin);


ALTER TABLE narugn._job_batch_user OWNER TO postgres;

--
-- Name: _job_functions; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn._job_functions AS
 SELECT substr((pg_proc.proname)::text, (length('task_'::text) + 1)) AS name,
    (pg_proc.provolatile <> 'v'::"char") AS pure,
    pg_proc.proretset AS returns_set
   FROM pg_proc
  WHERE ((pg_proc.pronamespace = (to_regnamespace('narugn_logic'::text))::oid) AND (pg_proc.proname ~~ 'task\_%'::text) AND (pg_proc.prokind = 'f'::"char") AND (oidvectortypes(pg_proc.proargtypes) = 'bigint, bigint, text[]'::text));


ALTER TABLE narugn._job_functions OWNER TO postgres;

--
-- Name: cell; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.cell (
    only_row boolean DEFAULT true NOT NULL,
    id uuid NOT NULL,
    x integer NOT NULL,
    y integer NOT NULL,
    found_at text,
    CONSTRAINT cell_only_row_check CHECK (only_row)
);


ALTER TABLE narugn.cell OWNER TO postgres;

--
-- Name: cells; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn.cells AS
 SELECT cell.c,
    cell.server,
    cell.state,
    cell.dbname,
    cell.address,
    cell.connstr,
    cell.tags,
    cell.neighbours,
    cell.logic_version,
    cell.last_seen,
    cell.problem,
    cell.sql_address,
    cell.http_address,
    cell.polygon
   FROM narugn._ask('cells'::text, NULL::json) answer(answer),
    LATERAL json_to_record(answer.answer) cell(c narugn.cds, server text, state text, dbname text, address text, connstr text, tags jsonb, neighbours narugn.cds[], logic_version bigint, last_seen timestamp with time zone, problem text, sql_address text, http_address text, polygon polygon);


ALTER TABLE narugn.cells OWNER TO postgres;

--
-- Name: VIEW cells; Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON VIEW narugn.cells IS 'Every cell that this cell knows';


--
-- Name: door; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.door (
    only_row boolean DEFAULT true NOT NULL,
    conninfo text NOT NULL,
    admin_token text NOT NULL,
    user_token text NOT NULL,
    database_id oid NOT NULL,
    server_start timestamp with time zone NOT NULL,
    CONSTRAINT door_only_row_check CHECK (only_row)
);


ALTER TABLE narugn.door OWNER TO postgres;

--
-- Name: job_item; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.job_item (
    job uuid NOT NULL,
    segment bigint NOT NULL,
    item text
);


ALTER TABLE narugn.job_item OWNER TO postgres;

--
-- Name: job_result; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.job_result (
    job uuid NOT NULL,
    segment bigint NOT NULL,
    x integer NOT NULL,
    y integer NOT NULL,
    attempts integer NOT NULL,
    last_error text,
    output text[] NOT NULL
);


ALTER TABLE narugn.job_result OWNER TO postgres;

--
-- Name: jobs; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn.jobs WITH (security_invoker='true') AS
 SELECT _job_status.id,
    _job_status.home,
    _job_status.task,
    _job_status.state,
    _job_status.segments_done,
    _job_status.segments_total,
    _job_status.cells_at_work,
    _job_status.last_error,
    _job_status.waiting_for,
    _job_status.done_through,
    _job_status.kind,
    _job_status.segment_size,
    _job_status.target,
    _job_status.logic_version,
    _job_status.submitted_by,
    _job_status.submitted_at,
    _job_status.started_at,
    _job_status.ended_at
   FROM narugn._job_status
UNION ALL
 SELECT job.id,
    job.home,
    job.task,
    job.state,
    job.segments_done,
    job.segments_total,
    job.cells_at_work,
    job.last_error,
    job.waiting_for,
    job.done_through,
    job.kind,
    job.segment_size,
    job.target,
    job.logic_version,
    job.submitted_by,
    job.submitted_at,
    job.started_at,
    job.ended_at
   FROM narugn._ask('job_list'::text, NULL::json) answer(answer),
    LATERAL json_populate_record(NULL::narugn._job_status, answer.answer) job(id, home, task, state, segments_done, segments_total, cells_at_work, last_error, waiting_for, done_through, kind, segment_size, target, logic_version, submitted_by, submitted_at, started_at, ended_at);


ALTER TABLE narugn.jobs OWNER TO postgres;

--
-- Name: VIEW jobs; Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON VIEW narugn.jobs IS 'The jobs of every cell that answers';


--
-- Name: logic_version; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.logic_version (
    number bigint NOT NULL,
    parent bigint NOT NULL,
    hash text NOT NULL,
    script text NOT NULL,
    restores bigint NOT NULL,
    origin text NOT NULL,
    absent text[] NOT NULL,
    settings text[] NOT NULL,
    loaded_at timestamp with time zone NOT NULL
);


ALTER TABLE narugn.logic_version OWNER TO postgres;

--
-- Name: logic_history; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn.logic_history AS
 SELECT logic_version.number AS version,
    NULLIF(logic_version.parent, 0) AS parent,
    logic_version.hash,
    NULLIF(logic_version.restores, 0) AS restores,
    (logic_version.origin)::narugn.cds AS origin,
    logic_version.loaded_at,
    logic_version.script
   FROM narugn.logic_version;


ALTER TABLE narugn.logic_history OWNER TO postgres;

--
-- Name: VIEW logic_history; Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON VIEW narugn.logic_history IS 'The versions of Logic, as this cell knows them';


--
-- Name: logic_holding; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.logic_holding (
    kind text NOT NULL,
    name text NOT NULL,
    schema text NOT NULL,
    definition text NOT NULL,
    carry text NOT NULL,
    spent_carry text NOT NULL,
    partitions text[] NOT NULL,
    owned_by text NOT NULL,
    set_aside_by bigint,
    CONSTRAINT logic_holding_kind_check CHECK ((kind = ANY (ARRAY['table'::text, 'sequence'::text])))
);


ALTER TABLE narugn.logic_holding OWNER TO postgres;

--
-- Name: logic_inventory; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.logic_inventory (
    only_row boolean DEFAULT true NOT NULL,
    objects text[] NOT NULL,
    respelt jsonb NOT NULL,
    CONSTRAINT logic_inventory_only_row_check CHECK (only_row)
);


ALTER TABLE narugn.logic_inventory OWNER TO postgres;

--
-- Name: logic_mark; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.logic_mark (
    relation regclass NOT NULL,
    carry text,
    statement text NOT NULL
);


ALTER TABLE narugn.logic_mark OWNER TO postgres;

--
-- Name: logic_retired; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.logic_retired (
    schema text NOT NULL,
    disposable text[] NOT NULL,
    swept boolean DEFAULT false NOT NULL
);


ALTER TABLE narugn.logic_retired OWNER TO postgres;

--
-- Name: logic_state; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn.logic_state AS
 SELECT h.kind,
    h.name,
    (c.oid)::regclass AS relation,
    h.set_aside_by,
    ( SELECT (sum(pg_total_relation_size((parts.part)::regclass)))::bigint AS sum
           FROM ( SELECT c.oid
                UNION
                 SELECT pg_partition_tree.relid
                   FROM pg_partition_tree((c.oid)::regclass) pg_partition_tree(relid, parentrelid, isleaf, level)) parts(part)) AS bytes
   FROM ((narugn.logic_holding h
     JOIN pg_namespace n ON ((n.nspname = h.schema)))
     JOIN pg_class c ON (((c.relnamespace = n.oid) AND (quote_ident((c.relname)::text) = h.name))));


ALTER TABLE narugn.logic_state OWNER TO postgres;

--
-- Name: VIEW logic_state; Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON VIEW narugn.logic_state IS 'This cell''s State; set_aside_by is the version that no longer marked it';


--
-- Name: member; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.member (
    id uuid NOT NULL,
    record jsonb NOT NULL
);


ALTER TABLE narugn.member OWNER TO postgres;

--
-- Name: outbox; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE UNLOGGED TABLE narugn.outbox (
    id bigint NOT NULL,
    once bytea NOT NULL,
    channel text NOT NULL,
    payload text NOT NULL
);


ALTER TABLE narugn.outbox OWNER TO postgres;

--
-- Name: outbox_id_seq; Type: SEQUENCE; Schema: narugn; Owner: postgres
--

ALTER TABLE narugn.outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME narugn.outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: schema_migrations; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.schema_migrations (
    version integer NOT NULL,
    api text NOT NULL,
    objects text[] NOT NULL
);


ALTER TABLE narugn.schema_migrations OWNER TO postgres;

--
-- Name: ledger; Type: TABLE; Schema: narugn_logic; Owner: postgres
--

CREATE TABLE narugn_logic.ledger (
    id bigint NOT NULL
);


ALTER TABLE narugn_logic.ledger OWNER TO postgres;

--
-- Name: gate; Type: TABLE; Schema: public; Owner: postgres
--

CREATE TABLE public.gate (
);


ALTER TABLE public.gate OWNER TO postgres;

--
-- Data for Name: cell; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.cell (only_row, id, x, y, found_at) FROM stdin;
t	42f25f04-8824-499a-8675-208ee328984a	1	1	host=127.0.0.1 port=10064
\.


--
-- Data for Name: job; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.job (id, kind, task, is_logic, lo, hi, segment_size, payload, largest_item, target, min_cells, max_cells, attempts, timeout, pause, admin, settings, submitted_by, submitted_at, revision, state, logic_version, logic_hash, done, total, done_through, handed_out, open, cells_at_work, waiting_for, last_error, started_at, ended_at) FROM stdin;
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	range	squares	t	1	600	10	{300}	0	\N	1	\N	30	\N	00:00:00	t	{"TimeZone": "Etc/UTC"}	postgres	2027-01-02 06:30:29.617914+00	3	running	2	f20f71eff49d523ecba233e6ba069329dd5bc6eb6fbadd2105eb2d63d54ebffa	25	60	25	36	[{"x": 1, "y": 1, "last": 31, "first": 26, "state": "running", "attempts": 0}, {"x": 1, "y": 1, "last": 36, "first": 32, "state": "running", "attempts": 0}]	1	\N	\N	2027-01-02 06:30:29.624315+00	\N
\.


--
-- Data for Name: job_batch; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.job_batch (job, admin, batch, output) FROM stdin;
\.


--
-- Data for Name: job_item; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.job_item (job, segment, item) FROM stdin;
\.


--
-- Data for Name: job_result; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.job_result (job, segment, x, y, attempts, last_error, output) FROM stdin;
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	2	1	1	1	\N	{121,144,169,196,225,256,289,324,361,400}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	3	1	1	1	\N	{441,484,529,576,625,676,729,784,841,900}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	4	1	1	1	\N	{961,1024,1089,1156,1225,1296,1369,1444,1521,1600}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	5	1	1	1	\N	{1681,1764,1849,1936,2025,2116,2209,2304,2401,2500}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	6	1	1	1	\N	{2601,2704,2809,2916,3025,3136,3249,3364,3481,3600}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	7	1	1	1	\N	{3721,3844,3969,4096,4225,4356,4489,4624,4761,4900}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	8	1	1	1	\N	{5041,5184,5329,5476,5625,5776,5929,6084,6241,6400}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	9	1	1	1	\N	{6561,6724,6889,7056,7225,7396,7569,7744,7921,8100}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	10	1	1	1	\N	{8281,8464,8649,8836,9025,9216,9409,9604,9801,10000}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	11	1	1	1	\N	{10201,10404,10609,10816,11025,11236,11449,11664,11881,12100}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	12	1	1	1	\N	{12321,12544,12769,12996,13225,13456,13689,13924,14161,14400}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	13	1	1	1	\N	{14641,14884,15129,15376,15625,15876,16129,16384,16641,16900}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	14	1	1	1	\N	{17161,17424,17689,17956,18225,18496,18769,19044,19321,19600}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	15	1	1	1	\N	{19881,20164,20449,20736,21025,21316,21609,21904,22201,22500}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	16	1	1	1	\N	{22801,23104,23409,23716,24025,24336,24649,24964,25281,25600}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	17	1	1	1	\N	{25921,26244,26569,26896,27225,27556,27889,28224,28561,28900}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	18	1	1	1	\N	{29241,29584,29929,30276,30625,30976,31329,31684,32041,32400}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	19	1	1	1	\N	{32761,33124,33489,33856,34225,34596,34969,35344,35721,36100}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	20	1	1	1	\N	{36481,36864,37249,37636,38025,38416,38809,39204,39601,40000}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	21	1	1	1	\N	{40401,40804,41209,41616,42025,42436,42849,43264,43681,44100}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	22	1	1	1	\N	{44521,44944,45369,45796,46225,46656,47089,47524,47961,48400}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	23	1	1	1	\N	{48841,49284,49729,50176,50625,51076,51529,51984,52441,52900}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	24	1	1	1	\N	{53361,53824,54289,54756,55225,55696,56169,56644,57121,57600}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	25	1	1	1	\N	{58081,58564,59049,59536,60025,60516,61009,61504,62001,62500}
a862e4f5-b64b-4b5e-a1db-e0a4182263cc	1	1	1	1	\N	{1,4,9,16,25,36,49,64,81,100}
\.


--
-- Data for Name: logic_holding; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.logic_holding (kind, name, schema, definition, carry, spent_carry, partitions, owned_by, set_aside_by) FROM stdin;
table	ledger	narugn_logic	4bb49f035fc8b37c2ec882f1dadcc4ea			{}		\N
\.


--
-- Data for Name: logic_inventory; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.logic_inventory (only_row, objects, respelt) FROM stdin;
t	{"function narugn_logic.cell_edition(pg_catalog.text[],narugn.cdt[])","function narugn_logic.cell_path(pg_catalog.text[],narugn.cdt[])","function narugn_logic.task_squares(bigint,bigint,pg_catalog.text[])","table constraint ledger_pkey on narugn_logic.ledger","table narugn_logic.ledger"}	{}
\.


--
-- Data for Name: logic_mark; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.logic_mark (relation, carry, statement) FROM stdin;
\.


--
-- Data for Name: logic_retired; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.logic_retired (schema, disposable, swept) FROM stdin;
\.


--
-- Data for Name: logic_version; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.logic_version (number, parent, hash, script, restores, origin, absent, settings, loaded_at) FROM stdin;
1	0	873bd53df79cba220aa213857aaab0bc32f88b79efb660fa493dd6c5425e62cb	CREATE TABLE ledger (id bigint PRIMARY KEY);\nSELECT state_table('ledger');\n\nCREATE FUNCTION cell_edition(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text)\nRETURNS SETOF record LANGUAGE sql AS $$ SELECT 1::bigint, clock_timestamp(), 'first' $$;\n\nCREATE FUNCTION cell_path(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text)\nRETURNS SETOF record LANGUAGE sql AS $$ SELECT 1::bigint, clock_timestamp(), string_agg(c::text, ' ') FROM unnest(walked) $$;\n\n-- The squares of the numbers. Those past payload[1] wait for a row in public.gate,\n-- which keeps a job unfinished for as long as a test likes.\nCREATE FUNCTION task_squares(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$\nBEGIN\n    WHILE lo > payload[1]::bigint AND NOT EXISTS (SELECT FROM public.gate) LOOP\n        PERFORM pg_sleep(0.1);\n    END LOOP;\n    RETURN QUERY SELECT (n * n)::text FROM generate_series(lo, hi) n;\nEND $$;\n	0	(1,1)	{}	{TimeZone,Etc/UTC}	2027-01-02 06:30:29.420166+00
2	1	f20f71eff49d523ecba233e6ba069329dd5bc6eb6fbadd2105eb2d63d54ebffa	CREATE TABLE ledger (id bigint PRIMARY KEY);\nSELECT state_table('ledger');\n\nCREATE FUNCTION cell_edition(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text)\nRETURNS SETOF record LANGUAGE sql AS $$ SELECT 1::bigint, clock_timestamp(), 'second' $$;\n\nCREATE FUNCTION cell_path(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text)\nRETURNS SETOF record LANGUAGE sql AS $$ SELECT 1::bigint, clock_timestamp(), string_agg(c::text, ' ') FROM unnest(walked) $$;\n\n-- The squares of the numbers. Those past payload[1] wait for a row in public.gate,\n-- which keeps a job unfinished for as long as a test likes.\nCREATE FUNCTION task_squares(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$\nBEGIN\n    WHILE lo > payload[1]::bigint AND NOT EXISTS (SELECT FROM public.gate) LOOP\n        PERFORM pg_sleep(0.1);\n    END LOOP;\n    RETURN QUERY SELECT (n * n)::text FROM generate_series(lo, hi) n;\nEND $$;\n	0	(1,1)	{}	{TimeZone,Etc/UTC}	2027-01-02 06:30:29.482959+00
\.


--
-- Data for Name: member; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.member (id, record) FROM stdin;
42f25f04-8824-499a-8675-208ee328984a	{"x": 1, "y": 1, "id": "42f25f04-8824-499a-8675-208ee328984a", "tags": {"os": "linux", "arch": "amd64", "region": "eu"}, "slots": 2, "server": {"id": "1ade561d-c463-4cd7-9686-a78f6f0eb144", "name": "main", "connstr": "host=127.0.0.1 port=10064", "polygon": "((0.5,0.5),(1.5,0.5),(1.5,1.5),(0.5,1.5))", "fullName": "main", "localConnstr": "host=127.0.0.1 port=10064"}, "address": "127.0.0.1:29250", "counter": "4", "database": "narugn_cell_1_1", "logicHash": "f20f71eff49d523ecba233e6ba069329dd5bc6eb6fbadd2105eb2d63d54ebffa", "sqlAddress": "127.0.0.1:17360", "httpAddress": "127.0.0.1:15071", "logicVersion": "2"}
\.


--
-- Data for Name: outbox; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.outbox (id, once, channel, payload) FROM stdin;
\.


--
-- Data for Name: schema_migrations; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.schema_migrations (version, api, objects) FROM stdin;
4	cd70d83fb7e6900d5f01898ce9640f77068eceae8b97bfa1fed50b850925c783 16387 16385 4	{"table narugn.schema_migrations","extension dblink","function narugn.dblink_connect(pg_catalog.text)","function narugn.dblink_connect(pg_catalog.text,pg_catalog.text)","function narugn.dblink_connect_u(pg_catalog.text)","function narugn.dblink_connect_u(pg_catalog.text,pg_catalog.text)","function narugn.dblink_disconnect()","function narugn.dblink_disconnect(pg_catalog.text)","function narugn.dblink_open(pg_catalog.text,pg_catalog.text)","function narugn.dblink_open(pg_catalog.text,pg_catalog.text,boolean)","function narugn.dblink_open(pg_catalog.text,pg_catalog.text,pg_catalog.text)","function narugn.dblink_open(pg_catalog.text,pg_catalog.text,pg_catalog.text,boolean)","function narugn.dblink_fetch(pg_catalog.text,integer)","function narugn.dblink_fetch(pg_catalog.text,integer,boolean)","function narugn.dblink_fetch(pg_catalog.text,pg_catalog.text,integer)","function narugn.dblink_fetch(pg_catalog.text,pg_catalog.text,integer,boolean)","function narugn.dblink_close(pg_catalog.text)","function narugn.dblink_close(pg_catalog.text,boolean)","function narugn.dblink_close(pg_catalog.text,pg_catalog.text)","function narugn.dblink_close(pg_catalog.text,pg_catalog.text,boolean)","function narugn.dblink(pg_catalog.text,pg_catalog.text)","function narugn.dblink(pg_catalog.text,pg_catalog.text,boolean)","function narugn.dblink(pg_catalog.text)","function narugn.dblink(pg_catalog.text,boolean)","function narugn.dblink_exec(pg_catalog.text,pg_catalog.text)","function narugn.dblink_exec(pg_catalog.text,pg_catalog.text,boolean)","function narugn.dblink_exec(pg_catalog.text)","function narugn.dblink_exec(pg_catalog.text,boolean)","type narugn.dblink_pkey_results","function narugn.dblink_get_pkey(pg_catalog.text)","function narugn.dblink_build_sql_insert(pg_catalog.text,pg_catalog.int2vector,integer,pg_catalog.text[],pg_catalog.text[])","function narugn.dblink_build_sql_delete(pg_catalog.text,pg_catalog.int2vector,integer,pg_catalog.text[])","function narugn.dblink_build_sql_update(pg_catalog.text,pg_catalog.int2vector,integer,pg_catalog.text[],pg_catalog.text[])","function narugn.dblink_current_query()","function narugn.dblink_send_query(pg_catalog.text,pg_catalog.text)","function narugn.dblink_is_busy(pg_catalog.text)","function narugn.dblink_get_result(pg_catalog.text)","function narugn.dblink_get_result(pg_catalog.text,boolean)","function narugn.dblink_get_connections()","function narugn.dblink_cancel_query(pg_catalog.text)","function narugn.dblink_error_message(pg_catalog.text)","function narugn.dblink_get_notify()","function narugn.dblink_get_notify(pg_catalog.text)","function narugn.dblink_fdw_validator(pg_catalog.text[],pg_catalog.oid)","type narugn.cds","type narugn.cdt","table narugn.cell","table narugn.member","table narugn.door","table narugn.logic_version","table narugn.logic_inventory","table narugn.logic_holding","table narugn.logic_retired","table narugn.logic_mark","table narugn.job","table narugn.job_item","table narugn.job_result","table narugn.job_batch","sequence narugn.outbox_id_seq","table narugn.outbox","function narugn.here()","function narugn._connect(pg_catalog.text)","function narugn._connect_admin()","function narugn._connect_user()","function narugn._close_door(pg_catalog.text,pg_catalog.text,pg_catalog.text,boolean)","function narugn._open_door(pg_catalog.text)","function narugn._forwarded()","function narugn._raise(pg_catalog.text,pg_catalog.json)","function narugn._retype(pg_catalog.text[],pg_catalog.text[],pg_catalog.text,pg_catalog.text)","function narugn._ask(pg_catalog.text,pg_catalog.json)","function narugn.execute_sync(pg_catalog.text,pg_catalog.text[])","function narugn.execute_sync_abs(pg_catalog.text,pg_catalog.text[])","function narugn.execute_on(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.query(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.query_json(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.query_columns(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.exec(pg_catalog.text,pg_catalog.text,pg_catalog.text[],boolean,integer)","function narugn.last_call()","function narugn._configure(pg_catalog.text,pg_catalog.json)","function narugn.configure_cell(pg_catalog.text,pg_catalog.text,pg_catalog.polygon,pg_catalog.text,pg_catalog.text,narugn.cds)","function narugn.configure_cell(narugn.cds,pg_catalog.text,narugn.cds)","function narugn.api_connect(pg_catalog.text)","function narugn.remove_cell(narugn.cds)","function narugn.set_polygon(pg_catalog.polygon)","function narugn.set_tag(pg_catalog.text,pg_catalog.text)","view narugn.cells","function narugn._prepare_login(boolean)","function narugn._job_id()","function narugn._job_require(boolean,pg_catalog.text,pg_catalog.text,pg_catalog.text)","function narugn._job_add(narugn.job,pg_catalog.text[],boolean)","function narugn._job_add_admin(narugn.job,pg_catalog.text[])","function narugn._job_add_user(narugn.job,pg_catalog.text[])","function narugn._job_submit(pg_catalog.text,pg_catalog.text,bigint,bigint,bigint,pg_catalog.text[],pg_catalog.text[],pg_catalog.text,integer,integer,integer,interval,interval)","view narugn._job_functions","function narugn.job_submit(pg_catalog.text,bigint,bigint,bigint,pg_catalog.text[],pg_catalog.text,integer,integer,integer,interval)","function narugn.job_map(pg_catalog.text,pg_catalog.text[],pg_catalog.text[],pg_catalog.text,integer,integer,integer,interval)","function narugn.job_each(pg_catalog.text,pg_catalog.text[],pg_catalog.text,integer,interval)","view narugn._job_batch_user","view narugn._job_status","view narugn.jobs","function narugn.job_status(pg_catalog.uuid)","function narugn._job_request(pg_catalog.uuid,bigint,bigint)","function narugn.job_results(pg_catalog.uuid,bigint,bigint)","function narugn.job_segments(pg_catalog.uuid,bigint,bigint)","function narugn.job_wait(pg_catalog.uuid)","function narugn.job_cancel(pg_catalog.uuid)","function narugn.job_retry(pg_catalog.uuid)","function narugn.job_delete(pg_catalog.uuid)","function narugn._mark_state(pg_catalog.regclass,pg_catalog.\\"char\\"[],pg_catalog.text,pg_catalog.text)","function narugn.state_table(pg_catalog.regclass,pg_catalog.text)","function narugn.state_sequence(pg_catalog.regclass)","function narugn._refuse_late_write()","function narugn.logic_plan(pg_catalog.text)","function narugn.logic_deploy(pg_catalog.text)","function narugn.logic_rollback(bigint)","view narugn.logic_history","view narugn.logic_state","function narugn.drop_set_aside(pg_catalog.text)","function narugn._post(pg_catalog.text,pg_catalog.text)","function narugn.notify_all(pg_catalog.text,pg_catalog.text)","function narugn.cell_stats()"}
\.


--
-- Data for Name: ledger; Type: TABLE DATA; Schema: narugn_logic; Owner: postgres
--

COPY narugn_logic.ledger (id) FROM stdin;
1
2
3
4
5
6
7
8
9
10
11
12
13
14
15
16
17
18
19
20
21
22
23
24
25
26
27
28
29
30
31
32
33
34
35
36
37
38
39
40
41
42
43
44
45
46
47
48
49
50
51
52
53
54
55
56
57
58
59
60
61
62
63
64
65
66
67
68
69
70
71
72
73
74
75
76
77
78
79
80
81
82
83
84
85
86
87
88
89
90
91
92
93
94
95
96
97
98
99
100
\.


--
-- Data for Name: gate; Type: TABLE DATA; Schema: public; Owner: postgres
--

COPY public.gate  FROM stdin;
\.


--
-- Name: outbox_id_seq; Type: SEQUENCE SET; Schema: narugn; Owner: postgres
--

SELECT pg_catalog.setval('narugn.outbox_id_seq', 1, false);


--
-- Name: cell cell_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.cell
    ADD CONSTRAINT cell_pkey PRIMARY KEY (only_row);


--
-- Name: door door_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.door
    ADD CONSTRAINT door_pkey PRIMARY KEY (only_row);


--
-- Name: job_batch job_batch_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.job_batch
    ADD CONSTRAINT job_batch_pkey PRIMARY KEY (job, admin, batch);


--
-- Name: job_item job_item_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.job_item
    ADD CONSTRAINT job_item_pkey PRIMARY KEY (job, segment);


--
-- Name: job job_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.job
    ADD CONSTRAINT job_pkey PRIMARY KEY (id);


--
-- Name: job_result job_result_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.job_result
    ADD CONSTRAINT job_result_pkey PRIMARY KEY (job, segment, x, y);


--
-- Name: logic_holding logic_holding_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.logic_holding
    ADD CONSTRAINT logic_holding_pkey PRIMARY KEY (kind, name);


--
-- Name: logic_inventory logic_inventory_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.logic_inventory
    ADD CONSTRAINT logic_inventory_pkey PRIMARY KEY (only_row);


--
-- Name: logic_retired logic_retired_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.logic_retired
    ADD CONSTRAINT logic_retired_pkey PRIMARY KEY (schema);


--
-- Name: logic_version logic_version_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.logic_version
    ADD CONSTRAINT logic_version_pkey PRIMARY KEY (number);


--
-- Name: member member_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.member
    ADD CONSTRAINT member_pkey PRIMARY KEY (id);


--
-- Name: outbox outbox_once_key; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.outbox
    ADD CONSTRAINT outbox_once_key UNIQUE (once);


--
-- Name: outbox outbox_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);


--
-- Name: schema_migrations schema_migrations_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.schema_migrations
    ADD CONSTRAINT schema_migrations_pkey PRIMARY KEY (version);


--
-- Name: ledger ledger_pkey; Type: CONSTRAINT; Schema: narugn_logic; Owner: postgres
--

ALTER TABLE ONLY narugn_logic.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (id);


--
-- Name: job_active; Type: INDEX; Schema: narugn; Owner: postgres
--

CREATE INDEX job_active ON narugn.job USING btree (submitted_at) WHERE (state = ANY (ARRAY['waiting'::text, 'running'::text]));


--
-- Name: job_ended; Type: INDEX; Schema: narugn; Owner: postgres
--

CREATE INDEX job_ended ON narugn.job USING btree (ended_at) WHERE (ended_at IS NOT NULL);


--
-- Name: door; Type: ROW SECURITY; Schema: narugn; Owner: postgres
--

ALTER TABLE narugn.door ENABLE ROW LEVEL SECURITY;

--
-- Name: SCHEMA narugn; Type: ACL; Schema: -; Owner: postgres
--

GRANT USAGE ON SCHEMA narugn TO PUBLIC;


--
-- Name: SCHEMA narugn_logic; Type: ACL; Schema: -; Owner: postgres
--

GRANT USAGE ON SCHEMA narugn_logic TO narugn_admin;
GRANT USAGE ON SCHEMA narugn_logic TO narugn_user;


--
-- Name: FUNCTION _connect(role text); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._connect(role text) FROM PUBLIC;


--
-- Name: FUNCTION _connect_admin(); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._connect_admin() FROM PUBLIC;
GRANT ALL ON FUNCTION narugn._connect_admin() TO narugn_admin;


--
-- Name: FUNCTION _connect_user(); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._connect_user() FROM PUBLIC;
GRANT ALL ON FUNCTION narugn._connect_user() TO narugn_user;


--
-- Name: TABLE job; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn.job TO narugn_admin;


--
-- Name: FUNCTION _job_add(job narugn.job, items text[], admin boolean); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._job_add(job narugn.job, items text[], admin boolean) FROM PUBLIC;


--
-- Name: FUNCTION _job_add_admin(job narugn.job, items text[]); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._job_add_admin(job narugn.job, items text[]) FROM PUBLIC;
GRANT ALL ON FUNCTION narugn._job_add_admin(job narugn.job, items text[]) TO narugn_admin;


--
-- Name: FUNCTION _job_add_user(job narugn.job, items text[]); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._job_add_user(job narugn.job, items text[]) FROM PUBLIC;
GRANT ALL ON FUNCTION narugn._job_add_user(job narugn.job, items text[]) TO narugn_user;


--
-- Name: FUNCTION _post(channel text, payload text); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._post(channel text, payload text) FROM PUBLIC;
GRANT ALL ON FUNCTION narugn._post(channel text, payload text) TO narugn_admin;
GRANT ALL ON FUNCTION narugn._post(channel text, payload text) TO narugn_user;


--
-- Name: FUNCTION _prepare_login(new_password boolean, OUT login text, OUT password text); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._prepare_login(new_password boolean, OUT login text, OUT password text) FROM PUBLIC;


--
-- Name: TABLE _job_status; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn._job_status TO narugn_admin;
GRANT SELECT ON TABLE narugn._job_status TO narugn_user;


--
-- Name: TABLE _job_batch_user; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn._job_batch_user TO narugn_user;


--
-- Name: COLUMN _job_batch_user.job; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT INSERT(job) ON TABLE narugn._job_batch_user TO narugn_user;


--
-- Name: COLUMN _job_batch_user.batch; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT INSERT(batch) ON TABLE narugn._job_batch_user TO narugn_user;


--
-- Name: COLUMN _job_batch_user.output; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT INSERT(output) ON TABLE narugn._job_batch_user TO narugn_user;


--
-- Name: TABLE _job_functions; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn._job_functions TO narugn_admin;
GRANT SELECT ON TABLE narugn._job_functions TO narugn_user;


--
-- Name: TABLE cell; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn.cell TO narugn_admin;


--
-- Name: TABLE cells; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn.cells TO narugn_user;


--
-- Name: TABLE jobs; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn.jobs TO narugn_admin;
GRANT SELECT ON TABLE narugn.jobs TO narugn_user;


--
-- Name: TABLE logic_history; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn.logic_history TO narugn_admin;


--
-- Name: TABLE logic_state; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn.logic_state TO narugn_admin;


--
-- Name: TABLE member; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn.member TO narugn_admin;


--
-- PostgreSQL database dump complete
--

\unrestrict 5MEP4ep11UE8Vu7j2oUJ4w98dRgJHta94An573cscrVQRdtwuAxgRIDr9VcI8a5

