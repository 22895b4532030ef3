--
-- PostgreSQL database dump
--

\restrict bbX0DtVjuxGXzo6Et7Q5txaUMohsVbnorPdVSCmvll7819oxdlJr0A1BFPUnKV7

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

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
-- Name: _connection; Type: TYPE; Schema: narugn; Owner: postgres
--

CREATE TYPE narugn._connection AS (
	link text,
	role text,
	admin boolean
);


ALTER TYPE narugn._connection OWNER TO postgres;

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
    queued_in xid8 DEFAULT pg_current_xact_id() NOT NULL,
    home_id uuid,
    CONSTRAINT job_kind_check CHECK ((kind = ANY (ARRAY['range'::text, 'map'::text, 'each'::text]))),
    CONSTRAINT job_state_check CHECK ((state = ANY (ARRAY['waiting'::text, 'running'::text, 'done'::text, 'failed'::text, 'cancelled'::text])))
);


ALTER TABLE narugn.job OWNER TO postgres;

--
-- Name: _submission; Type: TYPE; Schema: narugn; Owner: postgres
--

CREATE TYPE narugn._submission AS (
	job narugn.job,
	items text[]
);


ALTER TYPE narugn._submission OWNER TO postgres;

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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        '' || op || '', args, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(answer json);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn._ask(op text, args json) OWNER TO postgres;

--
-- Name: _begin_step(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._begin_step(link text) RETURNS json
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    change text := current_setting('narugn.change', true);
    first constant boolean := coalesce(change, '') = '';
    step xid;
BEGIN
    IF first THEN
        change := set_config('narugn.change', narugn._change_id(), true);
    END IF;
    -- Only the role that has made every step may commit them, or else an admin, as which the trigger then connects.
    link := set_config('narugn.change_link', CASE WHEN first OR link = current_setting('narugn.change_link', true) THEN link ELSE 'narugn_lent' END, true);
    INSERT INTO narugn.change_hook (change, round) VALUES (change, CASE WHEN first THEN 0 END) RETURNING xmin INTO step;
    RETURN json_build_object('xid', pg_current_xact_id()::text, 'change', change, 'step', step::text, 'first', first,
                             'idle', current_setting('narugn.idle_timeout', true));
END
$$;


ALTER FUNCTION narugn._begin_step(link text) OWNER TO postgres;

--
-- Name: _change_id(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._change_id() RETURNS text
    LANGUAGE sql
    AS $$
    SELECT lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0') || left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 20)
$$;


ALTER FUNCTION narugn._change_id() OWNER TO postgres;

--
-- Name: _change_records(bigint); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._change_records(newest bigint) RETURNS TABLE(c narugn.cds, id text, at timestamp with time zone, role text, kind text, sql text, target text, state text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'change_records', to_json(newest), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, id text, at timestamptz, role text, kind text, sql text, target text, state text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn._change_records(newest bigint) OWNER TO postgres;

--
-- Name: _chosen_timeouts(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._chosen_timeouts() RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT coalesce(string_agg(name, ','), 'none') FROM pg_catalog.pg_settings
             WHERE name IN ('statement_timeout', 'lock_timeout') AND source IN ('session', 'client', 'user', 'database user', 'database'));
END
$$;


ALTER FUNCTION narugn._chosen_timeouts() OWNER TO postgres;

--
-- Name: _close_link(text, text, text, json, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._close_link(link text, code text DEFAULT NULL::text, message text DEFAULT NULL::text, fault json DEFAULT NULL::json, committing text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    broken boolean;
BEGIN
    IF link = ANY ("narugn".dblink_get_connections()) THEN
        broken := code = '08006'; -- dblink's code for a broken connection
        PERFORM "narugn".dblink_disconnect(link);
    END IF;
    IF fault IS NOT NULL THEN
        -- dblink passes on an error's context but not its object, and RAISE can do only the opposite.
        IF coalesce(fault ->> 'schema', fault ->> 'table', fault ->> 'column', fault ->> 'constraint', fault ->> 'data_type') IS NOT NULL THEN
            PERFORM narugn._raise_about(fault);
        END IF;
    ELSIF committing IS NOT NULL AND (broken OR code = '57014') THEN
        RAISE statement_completion_unknown USING
            MESSAGE = format('contact was lost while change %s was committing: %s', committing, message),
            DETAIL = 'It ends on all its cells or on none.',
            HINT = format('"narugn change list %s" says which.', committing);
    ELSIF broken THEN
        RAISE connection_failure USING
            MESSAGE = format('the Narugn process of cell %s %s went away during the call', narugn.here(), current_database()),
            DETAIL = 'The outcome on every cell is unknown: ' || message,
            HINT = 'Start it again with "narugn serve" (or "narugn up").';
    END IF;
    RETURN link;
END
$$;


ALTER FUNCTION narugn._close_link(link text, code text, message text, fault json, committing text) OWNER TO postgres;

--
-- Name: _commit_change(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._commit_change() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    -- The command that queued this round, or 'queueing' while it does.
    queued constant text := current_setting('narugn.hook', true);
    link constant text := coalesce(current_setting('narugn.change_link', true), '');
    command text;
    conditional boolean;
    interruption text;
BEGIN
    IF queued = 'queueing' AND NEW.round > 0 THEN
        command := set_config('narugn.hook', 'early', true);
        RETURN NULL;
    END IF;
    IF NEW.round > 0 THEN
        INSERT INTO narugn.change_hook (change) VALUES (NEW.change) RETURNING cmin INTO command;
    END IF;
    -- The caller's own deferred checks come first. Any write since this round was queued may have queued more.
    IF NEW.round = 0 OR (command::bigint - 1)::text <> queued AND NEW.round < 100 THEN
        command := set_config('narugn.hook', 'queueing', true);
        INSERT INTO narugn.change_hook (change, round) VALUES (NEW.change, NEW.round + 1) RETURNING cmin INTO command;
        IF current_setting('narugn.hook') = 'early' THEN
            -- It has fired at once, so this is SET CONSTRAINTS ... IMMEDIATE and not the commit.
            SET CONSTRAINTS narugn.commit_change DEFERRED;
            INSERT INTO narugn.change_hook (change, round) VALUES (NEW.change, 0);
        END IF;
        command := set_config('narugn.hook', command, true);
        RETURN NULL;
    END IF;

    conditional := current_setting('transaction_isolation') = 'serializable'
        OR EXISTS (SELECT FROM pg_cursor() WHERE is_holdable AND creation_time >= now());
    -- PREPARE TRANSACTION fires this trigger too, and only the statement's text can tell.
    IF current_query() ILIKE '%prepare%transaction%' THEN
        IF current_query() ~* '^[[:space:]]*prepare[[:space:]]+transaction[[:space:]]' THEN
            RAISE feature_not_supported USING MESSAGE = 'cannot PREPARE a transaction that has called exec',
                HINT = 'The change was rolled back. End such a transaction with COMMIT, which is two-phase by itself.';
        END IF;
        -- It may be only a word in a longer text. PostgreSQL refuses to prepare a transaction that has notified.
        conditional := true;
        PERFORM pg_notify('narugn_change', '');
    END IF;
    IF conditional THEN
        PERFORM pg_advisory_xact_lock(narugn._verdict_lock(NEW.change::uuid)),
                CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END;
        INSERT INTO narugn.change_verdict VALUES (NEW.change::uuid);
        PERFORM narugn._end_change(link, json_build_object('change', NEW.change, 'conditional', true));
        RETURN NULL;
    END IF;
    -- From here on an error must mean that nothing has committed, so after an interruption it asks what happened.
    LOOP
        BEGIN
            PERFORM narugn._end_change(link, json_build_object('change', NEW.change, 'again', interruption IS NOT NULL));
            RETURN NULL;
        EXCEPTION
            WHEN query_canceled THEN
                interruption := SQLSTATE;
            WHEN SQLSTATE 'NG011' THEN
                RAISE USING ERRCODE = interruption, MESSAGE = 'the commit was interrupted, and the change was rolled back';
            WHEN connection_failure OR sqlclient_unable_to_establish_sqlconnection THEN
                IF interruption IS NOT NULL THEN
                    RAISE statement_completion_unknown USING
                        MESSAGE = format('contact was lost while change %s was committing: this cell''s process went away', NEW.change),
                        DETAIL = 'It ends on all its cells or on none.',
                        HINT = format('"narugn change list %s" says which.', NEW.change);
                ELSIF SQLSTATE <> '08006' THEN
                    RAISE;
                END IF;
                interruption := SQLSTATE;
        END;
    END LOOP;
END
$$;


ALTER FUNCTION narugn._commit_change() OWNER TO postgres;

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
-- Name: _create_login(name, name); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._create_login(login name, acting name) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    password constant text := format('Nn0-%s-%s', gen_random_uuid(), upper(gen_random_uuid()::text));
BEGIN
    EXECUTE format('CREATE ROLE %I LOGIN PASSWORD %L IN ROLE %I', login, password, acting);
    RETURN password;
EXCEPTION WHEN query_canceled OR OTHERS THEN
    -- Raised anew, because the first error's context quotes the statement.
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM;
END
$$;


ALTER FUNCTION narugn._create_login(login name, acting name) OWNER TO postgres;

--
-- Name: _dblink_options(boolean); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._dblink_options(encrypted boolean) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE
    -- Channel binding proves who is at the other end, so no certificate is checked or sent.
    -- An empty path would mean the file in ~/.postgresql; this one cannot exist.
    options text := concat_ws(' ',
        CASE WHEN encrypted THEN 'sslmode=require channel_binding=require' ELSE 'sslmode=disable channel_binding=disable' END,
        'sslrootcert=/dev/null/none sslcert=/dev/null/none gssencmode=disable',
        $$ssl_min_protocol_version=TLSv1.2 ssl_max_protocol_version=''$$,
        $$hostaddr='' options='' replication='' target_session_attrs=any client_encoding=UTF8$$,
        'connect_timeout=5 keepalives=1 keepalives_idle=2 keepalives_interval=1 tcp_user_timeout=5000');
    newer text;
BEGIN
    -- An older libpq refuses these, and its version need not be the server's.
    FOREACH newer IN ARRAY ARRAY['require_auth=scram-sha-256', 'sslcertmode=disable', 'sslnegotiation=postgres',
                                 'min_protocol_version=3.0', 'max_protocol_version=3.0'] LOOP
        BEGIN
            PERFORM "narugn".dblink_fdw_validator(ARRAY[newer], 'pg_foreign_server'::regclass);
            options := options || ' ' || newer;
        EXCEPTION WHEN fdw_option_name_not_found THEN NULL;
        END;
    END LOOP;
    RETURN options;
END
$_$;


ALTER FUNCTION narugn._dblink_options(encrypted boolean) OWNER TO postgres;

--
-- Name: _dry_run(text, text, text[], boolean); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._dry_run(sql text, target text, params text[], as_json boolean) RETURNS TABLE(c narugn.cds, answer jsonb)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'exec', json_build_object('sql', sql, 'target', target, 'params', params, 'json', as_json, 'dry_run', true), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, data jsonb);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn._dry_run(sql text, target text, params text[], as_json boolean) OWNER TO postgres;

--
-- Name: _dumps(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._dumps() RETURNS SETOF integer
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    RETURN QUERY
    SELECT pid FROM pg_stat_activity
     WHERE datname = current_database() AND pid <> pg_backend_pid()
       AND (application_name = 'pg_dump' OR backend_xmin IS NOT NULL AND backend_xid IS NULL AND pid IN (
            SELECT pid FROM pg_locks WHERE relation IN ('pg_roles'::regclass, 'pg_extension'::regclass)
             GROUP BY pid HAVING count(DISTINCT relation) = 2))
     ORDER BY pid;
END
$$;


ALTER FUNCTION narugn._dumps() OWNER TO postgres;

--
-- Name: _end_change(text, json); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._end_change(link text, args json) RETURNS SETOF json
    LANGUAGE plpgsql
    AS $$
DECLARE
    _link text := link;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        _link := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'commit', args, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(answer json);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn._end_change(link text, args json) OWNER TO postgres;

--
-- Name: _forwarded(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._forwarded() RETURNS json
    LANGUAGE plpgsql STABLE
    AS $_$
BEGIN
    RETURN (SELECT json_strip_nulls(json_object_agg(name, current_setting(name, name !~ '^[[:word:]]+$')))
              FROM regexp_split_to_table(current_setting('narugn.forward'), '[[:space:],]+') AS name
             WHERE name <> '');
END
$_$;


ALTER FUNCTION narugn._forwarded() OWNER TO postgres;

--
-- Name: _guard_state(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._guard_state() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM narugn._refuse_altering_state(TG_ARGV[0]);
    RETURN NULL;
END
$$;


ALTER FUNCTION narugn._guard_state() OWNER TO postgres;

--
-- Name: _in_restore(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._in_restore() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF current_setting('check_function_bodies') = 'on' OR current_setting('client_min_messages') <> 'warning'
       OR current_query() !~ '(?n)^REFRESH MATERIALIZED VIEW ' THEN
        RETURN false;
    END IF;
    RAISE WARNING USING MESSAGE = 'a materialized view that calls the grid is restored without the grid''s rows',
        HINT = 'Once the database is served, run: ' || substring(current_query(), '(?n)^REFRESH MATERIALIZED VIEW .*');
    RETURN true;
END
$$;


ALTER FUNCTION narugn._in_restore() OWNER TO postgres;

--
-- Name: _is_admin(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._is_admin() RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF pg_catalog.pg_has_role('narugn_admin', 'USAGE') THEN
        RETURN true;
    ELSIF pg_catalog.pg_has_role('narugn_user', 'USAGE') THEN
        RETURN false;
    END IF;
    RAISE insufficient_privilege USING MESSAGE = pg_catalog.format('role %I may not use Narugn', current_user),
        HINT = pg_catalog.format(CASE WHEN pg_catalog.pg_has_role('narugn_user', 'MEMBER') THEN 'Role %I is a member of narugn_user, but must also inherit its rights.'
                                      ELSE 'An admin can allow it with GRANT narugn_user TO %I.' END, current_user);
END
$$;


ALTER FUNCTION narugn._is_admin() OWNER TO postgres;

--
-- Name: _job_ids(text, bigint); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_ids(mark text, n bigint) RETURNS uuid[]
    LANGUAGE plpgsql
    AS $$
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
$$;


ALTER FUNCTION narugn._job_ids(mark text, n bigint) OWNER TO postgres;

--
-- Name: _job_keep(interval); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_keep(keep interval) RETURNS json
    LANGUAGE sql
    SET "IntervalStyle" TO 'postgres'
    AS $$
    -- A shorter time is most likely a slip in the unit, which would delete every result at once.
    SELECT narugn._job_require(keep IS NULL OR keep >= '10 minutes', format('keep is %s, and must be at least 10 minutes', keep),
        '''1m'' is a minute: write ''30 days'' or ''1 month''. To remove jobs now, use job_delete.');
    SELECT narugn._job_require(keep IS NULL OR keep <= '100 years', format('keep is %s, and must be at most 100 years', keep), 'NULL keeps jobs for ever.');
    SELECT to_json(keep::text)
$$;


ALTER FUNCTION narugn._job_keep(keep interval) OWNER TO postgres;

--
-- Name: _job_problem(narugn.job, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_problem(job narugn.job, items text[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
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
$$;


ALTER FUNCTION narugn._job_problem(job narugn.job, items text[]) OWNER TO postgres;

--
-- Name: _job_request(uuid, bigint, bigint); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_request(id uuid, first bigint DEFAULT NULL::bigint, last bigint DEFAULT NULL::bigint) RETURNS json
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM narugn._job_require(id IS NOT NULL, 'the job''s id is NULL', 'The view narugn.jobs lists the jobs.');
    PERFORM narugn._job_require_committed(ARRAY[id]);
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
-- Name: _job_require_committed(uuid[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_require_committed(ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
$$;


ALTER FUNCTION narugn._job_require_committed(ids uuid[]) OWNER TO postgres;

--
-- Name: _job_sign(narugn._submission, narugn.job, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_sign(state narugn._submission, job narugn.job, items text[]) RETURNS narugn._submission
    LANGUAGE plpgsql
    AS $$
BEGIN
    job.admin := narugn._is_admin();
    job.submitted_by := current_user;
    RETURN ROW(job, items)::narugn._submission;
END
$$;


ALTER FUNCTION narugn._job_sign(state narugn._submission, job narugn.job, items text[]) OWNER TO postgres;

--
-- Name: _job_store(narugn._submission); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_store(signed narugn._submission) RETURNS uuid[]
    LANGUAGE plpgsql STRICT SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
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
$_$;


ALTER FUNCTION narugn._job_store(signed narugn._submission) OWNER TO postgres;

--
-- Name: _job_submit(text, text, bigint, bigint, bigint, text[], text[], text, integer, integer, integer, interval, interval); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._job_submit(kind text, task text, lo bigint, hi bigint, segment_size bigint, items text[], payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval, pause interval) RETURNS uuid[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    job narugn.job;
    forwards constant boolean := current_setting('narugn.forward', true) <> '';
    returns_set boolean;
    ids uuid[];
BEGIN
    job.admin := narugn._is_admin(); -- which refuses a stranger before anything else can
    target := coalesce(target, nullif(current_setting('narugn.target', true), ''));
    SELECT kind, task, lo, hi, segment_size, payload, target, min_cells, max_cells, attempts, timeout, pause, jsonb_strip_nulls(jsonb_build_object('timezone', current_setting('timezone'), 'timezone_abbreviations', nullif(current_setting('timezone_abbreviations'), 'Default'), 'datestyle', nullif(current_setting('datestyle'), 'ISO, MDY'), 'intervalstyle', nullif(current_setting('intervalstyle'), 'postgres'), 'lc_monetary', current_setting('lc_monetary'), 'lc_numeric', current_setting('lc_numeric'), 'lc_time', current_setting('lc_time'), 'extra_float_digits', nullif(current_setting('extra_float_digits'), '1'), 'bytea_output', nullif(current_setting('bytea_output'), 'hex'), 'xmlbinary', nullif(current_setting('xmlbinary'), 'base64'), 'xmloption', nullif(current_setting('xmloption'), 'content'), 'array_nulls', nullif(current_setting('array_nulls'), 'on'), 'standard_conforming_strings', nullif(current_setting('standard_conforming_strings'), 'on'), 'backslash_quote', nullif(current_setting('backslash_quote'), 'safe_encoding'), 'escape_string_warning', nullif(current_setting('escape_string_warning'), 'on'), 'transform_null_equals', nullif(current_setting('transform_null_equals'), 'off'), 'quote_all_identifiers', nullif(current_setting('quote_all_identifiers'), 'off'), 'default_text_search_config', current_setting('default_text_search_config'), 'gin_fuzzy_search_limit', nullif(current_setting('gin_fuzzy_search_limit'), '0'), 'row_security', nullif(current_setting('row_security'), 'on'), 'check_function_bodies', nullif(current_setting('check_function_bodies'), 'on'), 'client_min_messages', nullif(current_setting('client_min_messages'), 'notice'))),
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
-- Name: _may_notify(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._may_notify() RETURNS boolean
    LANGUAGE sql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT EXISTS (SELECT FROM pg_locks JOIN pg_class c ON c.oid = relation
                    WHERE pid = pg_backend_pid() AND (c.relpersistence = 't' OR mode = 'RowExclusiveLock' AND EXISTS (
                          SELECT FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = c.oid AND prosrc ~* 'notif|broadcast')))
$$;


ALTER FUNCTION narugn._may_notify() OWNER TO postgres;

--
-- Name: _name_connection(narugn._connection, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._name_connection(state narugn._connection, link text) RETURNS narugn._connection
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RETURN ROW(link, narugn._user_of(current_user), narugn._is_admin())::narugn._connection;
END
$$;


ALTER FUNCTION narugn._name_connection(state narugn._connection, link text) OWNER TO postgres;

--
-- Name: _open_connection(narugn._connection); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._open_connection(asked narugn._connection) RETURNS text
    LANGUAGE plpgsql STRICT SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET exit_on_error TO 'off'
    AS $$
DECLARE
    conninfo text;
    reason text;
    -- The process keeps last_call() by backend, so that it outlives a connection, and is told
    -- when the pid is a new session's. A rollback can empty a setting, but not make it unknown again.
    ticket constant text := concat_ws(':', CASE WHEN asked.admin THEN 'admin' ELSE 'user' END, encode(convert_to(asked.role, 'UTF8'), 'hex'), pg_backend_pid(),
        CASE WHEN current_setting('narugn.inside', true) = 'on' THEN 'inside' WHEN current_setting('narugn.session', true) IS NULL THEN 'new' ELSE 'old' END,
        gen_random_uuid());
    hash constant bit(128) := ('x' || encode(sha256(convert_to(ticket, 'UTF8')), 'hex'))::bit(128);
BEGIN
    SELECT door.conninfo || ' password=' || process_key INTO conninfo FROM narugn.door
     WHERE server_start = pg_postmaster_start_time() AND database_id = (SELECT oid FROM pg_database WHERE datname = current_database());
    IF FOUND THEN
        -- Only the end of a subtransaction gives such locks up.
        BEGIN
            PERFORM pg_advisory_xact_lock_shared(x'6e617270'::int, substring(hash FROM 1 FOR 32)::int),
                    pg_advisory_xact_lock_shared(x'6e617271'::int, substring(hash FROM 33 FOR 32)::int),
                    pg_advisory_xact_lock_shared(x'6e617272'::int, substring(hash FROM 65 FOR 32)::int),
                    pg_advisory_xact_lock_shared(x'6e617273'::int, substring(hash FROM 97 FOR 32)::int);
            BEGIN
                LOCK narugn._proof IN SHARE MODE;
                reason := "narugn".dblink_connect(asked.link, conninfo || ' user=narugn:backend application_name=' || ticket);
                RAISE SQLSTATE 'NG000';
            EXCEPTION WHEN SQLSTATE 'NG000' THEN
                RAISE;
            END;
        EXCEPTION
            WHEN SQLSTATE 'NG000' THEN
                RETURN set_config('narugn.session', '', false);
            WHEN sqlclient_unable_to_establish_sqlconnection THEN
                GET STACKED DIAGNOSTICS reason = PG_EXCEPTION_DETAIL;
        END;
    END IF;
    RAISE sqlclient_unable_to_establish_sqlconnection USING
        MESSAGE = format('the Narugn process of %s is not running, or this database cannot reach it',
                         coalesce('cell ' || narugn.here()::text || ' ', 'database ') || current_database()),
        DETAIL = coalesce(reason, 'No process has this database open.'),
        HINT = 'Start it with "narugn serve" (or "narugn up"). If it runs, check its --sql-listen and --sql-advertise.';
END
$$;


ALTER FUNCTION narugn._open_connection(asked narugn._connection) OWNER TO postgres;

--
-- Name: _open_link(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._open_link(link text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    links constant text[] := coalesce("narugn".dblink_get_connections(), '{}');
    other text;
BEGIN
    FOREACH other IN ARRAY links LOOP
        IF other = link OR cardinality(links) >= 8 AND other ~ '^narugn_(admin|user)_' THEN
            other := narugn._close_link(other);
        END IF;
    END LOOP;
    PERFORM narugn._connect(link);
END
$$;


ALTER FUNCTION narugn._open_link(link text) OWNER TO postgres;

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
END
$$;


ALTER FUNCTION narugn._post(channel text, payload text) OWNER TO postgres;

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
    hint text := notice ->> 'hint';
BEGIN
    -- RAISE takes no NULL, and a client shows even an empty field.
    CASE concat_ws(' ', CASE level WHEN 'WARNING' THEN level END, CASE WHEN detail <> '' THEN 'detail' END, CASE WHEN hint <> '' THEN 'hint' END)
        WHEN 'WARNING detail hint' THEN RAISE WARNING USING ERRCODE = code, MESSAGE = message, DETAIL = detail, HINT = hint;
        WHEN 'WARNING detail' THEN RAISE WARNING USING ERRCODE = code, MESSAGE = message, DETAIL = detail;
        WHEN 'WARNING hint' THEN RAISE WARNING USING ERRCODE = code, MESSAGE = message, HINT = hint;
        WHEN 'WARNING' THEN RAISE WARNING USING ERRCODE = code, MESSAGE = message;
        WHEN 'detail hint' THEN RAISE NOTICE USING ERRCODE = code, MESSAGE = message, DETAIL = detail, HINT = hint;
        WHEN 'detail' THEN RAISE NOTICE USING ERRCODE = code, MESSAGE = message, DETAIL = detail;
        WHEN 'hint' THEN RAISE NOTICE USING ERRCODE = code, MESSAGE = message, HINT = hint;
        ELSE RAISE NOTICE USING ERRCODE = code, MESSAGE = message;
    END CASE;
END
$$;


ALTER FUNCTION narugn._raise(level text, notice json) OWNER TO postgres;

--
-- Name: _raise_about(json); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._raise_about(fault json) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    f record;
BEGIN
    SELECT code, message, concat_ws(chr(10), 'Context: ' || context, detail) AS detail, hint,
           concat("schema") AS sch, concat("table") AS tab, concat("column") AS col, concat("constraint") AS con, concat(data_type) AS typ
      INTO f FROM json_to_record(fault) AS given(code text, message text, detail text, hint text, context text,
                                                 "schema" text, "table" text, "column" text, "constraint" text, data_type text);
    IF f.hint IS NULL THEN
        RAISE USING ERRCODE = f.code, MESSAGE = f.message, DETAIL = f.detail,
            SCHEMA = f.sch, TABLE = f.tab, COLUMN = f.col, CONSTRAINT = f.con, DATATYPE = f.typ;
    END IF;
    RAISE USING ERRCODE = f.code, MESSAGE = f.message, DETAIL = f.detail, HINT = f.hint,
        SCHEMA = f.sch, TABLE = f.tab, COLUMN = f.col, CONSTRAINT = f.con, DATATYPE = f.typ;
END
$$;


ALTER FUNCTION narugn._raise_about(fault json) OWNER TO postgres;

--
-- Name: _recall(text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._recall(given text[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    remembered oid[];
    type_name text;
BEGIN
    remembered := current_setting('narugn.columns_' || (hash_array(given) & 31)::text)::oid[];
    FOR i IN 1 .. cardinality(given) LOOP
        type_name := format_type(nullif(remembered[i], 0), -1);
        IF type_name::regtype = remembered[i] AND (given[i] <> 'c narugn.cds' OR type_name = 'text') THEN
            given[i] := '_' || i || ' ' || type_name;
        END IF;
    END LOOP;
    RETURN given;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception THEN
    RETURN NULL; -- a type has been dropped, or this role may not name it
END
$$;


ALTER FUNCTION narugn._recall(given text[]) OWNER TO postgres;

--
-- Name: _record_change(uuid, text, timestamp with time zone, text, text, text, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._record_change(id uuid, coordinator text, at timestamp with time zone, role text, kind text, target text, sql text) RETURNS xid8
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF (starts_with(current_query(), ';') AND CASE WHEN starts_with(session_user, 'narugn_login_') THEN role = narugn._user_of(session_user)
                                                   ELSE pg_has_role(session_user, 'narugn_admin', 'MEMBER') END) IS NOT TRUE THEN
        -- A superuser's work can take another session user.
        IF (starts_with(current_query(), ';') AND (SELECT rolsuper FROM pg_stat_get_activity(pg_backend_pid()) JOIN pg_roles ON oid = usesysid)) IS NOT TRUE THEN
            RAISE insufficient_privilege USING MESSAGE = 'only the cell''s process writes the record of changes, and only under the caller''s own role',
                HINT = 'If that role was dropped or renamed during the transaction, run the transaction again.';
        END IF;
    END IF;
    IF coordinator = '' THEN
        -- Each cell commits by itself. The calling cell has a row already, which tells how the whole has ended.
        INSERT INTO narugn.change VALUES (id, coordinator, at, role, kind, target, sql, 'committed')
        ON CONFLICT ON CONSTRAINT change_pkey DO UPDATE SET sql = excluded.sql;
        RETURN '0';
    END IF;
    INSERT INTO narugn.change VALUES (id, coordinator, at, role, kind, target, sql, 'committed');
    -- The decision is dropped once every cell has confirmed its commit.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN pg_snapshot_xmin(pg_current_snapshot());
END
$$;


ALTER FUNCTION narugn._record_change(id uuid, coordinator text, at timestamp with time zone, role text, kind text, target text, sql text) OWNER TO postgres;

--
-- Name: _refuse_altering_state(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._refuse_altering_state(name text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RAISE data_exception USING
        MESSAGE = format('the script alters or deletes stored rows of State table %s', name),
        HINT = 'A change to your own table can reach State, as by ON DELETE CASCADE. Make that change with "narugn exec".';
END
$$;


ALTER FUNCTION narugn._refuse_altering_state(name text) OWNER TO postgres;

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
-- Name: _require_valid_index(text, text); Type: PROCEDURE; Schema: narugn; Owner: postgres
--

CREATE PROCEDURE narugn._require_valid_index(IN index_name text, IN table_name text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    invalid regclass := (SELECT indexrelid FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON oid = indexrelid
                          WHERE NOT indisvalid AND relkind = 'i' AND indrelid = to_regclass(table_name) AND relname = (parse_ident(index_name))[1]::name);
BEGIN
    IF invalid IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('index %s exists, but is invalid', invalid),
            HINT = format('Unless it is still being built, a failed build has left it. Mend it with REINDEX INDEX CONCURRENTLY %s, or drop it.', invalid);
    END IF;
END
$$;


ALTER PROCEDURE narugn._require_valid_index(IN index_name text, IN table_name text) OWNER TO postgres;

--
-- Name: _retype(text[], text[], text, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._retype(wanted text[], given text[], objection text, cell text) RETURNS text[]
    LANGUAGE plpgsql
    AS $_$
DECLARE
    parts text[] := regexp_match(objection, 'expected type (.+) in column (?:".*" [(]position )?([0-9]+)[)]?[.]$');
    fitted text := '_' || parts[2] || ' ' || parts[1];
    has_cell boolean := given[1] = 'c narugn.cds';
    setting constant text := 'narugn.columns_' || (hash_array(given) & 31)::text;
    remembered oid[] := coalesce(nullif(current_setting(setting, true), ''), '{}')::oid[];
BEGIN
    IF parts IS NULL OR wanted[parts[2]::int] = fitted
       OR (has_cell AND parts[2] = '1' AND parts[1]::regtype NOT IN ('text'::regtype, 'narugn.cds'::regtype)) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('the column list after AS does not fit the columns that cell %s returns', cell),
            DETAIL = objection,
            HINT = format(CASE WHEN has_cell THEN 'The cell comes first, then the query''s columns: AS t(%s). Or use query_json, which needs no list.'
                               ELSE 'Give the query''s columns: AS t(%s). Or use grid_query_json, which needs no list.' END,
                          array_to_string(given, ', '));
    END IF;
    wanted[parts[2]::int] := fitted;
    -- PostgreSQL would not object to varchar(3) where varchar is wanted, so a type with a modifier is never guessed.
    remembered[parts[2]::int] := CASE WHEN format_type(parts[1]::regtype, -1) = parts[1] THEN parts[1]::regtype::oid ELSE 0 END;
    PERFORM set_config(setting, replace(remembered::text, 'NULL', '0'), false);
    RETURN wanted;
END
$_$;


ALTER FUNCTION narugn._retype(wanted text[], given text[], objection text, cell text) OWNER TO postgres;

--
-- Name: _type_definition(oid, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._type_definition(type_id oid, collation_name text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    t record;
    definition text := pg_catalog.format_type(type_id, NULL);
BEGIN
    IF type_id >= 10000 THEN
        SELECT typtype, typbasetype, typelem, typrelid INTO t FROM pg_catalog.pg_type WHERE oid = type_id;
        IF t.typtype = 'd' THEN
            RETURN narugn._type_definition(t.typbasetype, collation_name);
        ELSIF t.typtype = 'e' THEN
            definition := definition || ' AS ENUM ' || ARRAY(SELECT enumlabel FROM pg_catalog.pg_enum WHERE enumtypid = type_id ORDER BY enumsortorder)::text;
        ELSIF t.typtype = 'c' THEN
            definition := definition || ' AS (' || pg_catalog.array_to_string(ARRAY(
                SELECT attname || ' ' || narugn._type_definition(atttypid, NULL) FROM pg_catalog.pg_attribute
                 WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum), ', ') || ')';
        ELSIF t.typelem <> 0 THEN
            definition := 'array of ' || narugn._type_definition(t.typelem, NULL);
        END IF;
    END IF;
    IF collation_name = '"default"' THEN
        -- The name of the column that has an ICU locale depends on the version.
        SELECT coalesce(pg_catalog.to_jsonb(d) ->> 'datlocale', pg_catalog.to_jsonb(d) ->> 'daticulocale', d.datcollate) INTO collation_name
          FROM pg_catalog.pg_database AS d WHERE datname = pg_catalog.current_database();
        collation_name := pg_catalog.replace(pg_catalog.lower(collation_name), 'utf-8', 'utf8');
    END IF;
    RETURN definition || coalesce(' COLLATE ' || collation_name, '');
END
$$;


ALTER FUNCTION narugn._type_definition(type_id oid, collation_name text) OWNER TO postgres;

--
-- Name: _user_of(name); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._user_of(acting name) RETURNS text
    LANGUAGE plpgsql STABLE PARALLEL SAFE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF starts_with(acting, 'narugn_login_') THEN
        acting := coalesce((SELECT min(pg_get_userbyid(roleid)) FROM pg_auth_members WHERE member = to_regrole(quote_ident(acting))), acting);
    END IF;
    IF starts_with(acting, 'narugn_guest_') THEN
        acting := coalesce((SELECT given FROM shobj_description(to_regrole(quote_ident(acting)), 'pg_authid') AS given
                             WHERE to_regrole(quote_ident(given)) IS NULL), acting);
    END IF;
    RETURN acting;
END
$$;


ALTER FUNCTION narugn._user_of(acting name) OWNER TO postgres;

--
-- Name: _verdict_lock(uuid); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._verdict_lock(change uuid) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT pg_catalog.uuid_hash_extended(change, 0) $$;


ALTER FUNCTION narugn._verdict_lock(change uuid) OWNER TO postgres;

--
-- Name: _wake(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._wake(topic text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    woken constant text := coalesce(current_setting('narugn.woken', true), '');
BEGIN
    IF strpos(woken, topic) > 0 THEN
        RETURN;
    END IF;
    PERFORM set_config('narugn.woken', woken || topic, true), pg_advisory_xact_lock_shared(x'6e617275676e574b'::bigint);
    BEGIN
        PERFORM narugn._ask('wake', json_build_object('topic', topic, 'xid', pg_current_xact_id()::text::bigint));
    EXCEPTION WHEN connection_exception THEN
        NULL;
    END;
END
$$;


ALTER FUNCTION narugn._wake(topic text) OWNER TO postgres;

--
-- Name: _yield_to_dumps(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._yield_to_dumps() RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    backend integer := (SELECT min(pid) FROM narugn._dumps() AS pid);
BEGIN
    IF backend IS NOT NULL THEN
        RAISE lock_not_available USING
            MESSAGE = format('pg_dump is reading the database (backend %s), and this change would spoil its dump', backend),
            HINT = 'Try again when the dump has ended. A load waits for as long as lock_timeout.';
    END IF;
END
$$;


ALTER FUNCTION narugn._yield_to_dumps() OWNER TO postgres;

--
-- Name: _yield_to_dumps_at_commit(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn._yield_to_dumps_at_commit() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM narugn._yield_to_dumps();
    RETURN NULL;
END
$$;


ALTER FUNCTION narugn._yield_to_dumps_at_commit() OWNER TO postgres;

--
-- Name: abandon_change(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.abandon_change(id text) RETURNS TABLE(c narugn.cds, state text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'settle_change', json_build_object('change', id, 'finish', false), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, state text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.abandon_change(id text) OWNER TO postgres;

--
-- Name: FUNCTION abandon_change(id text); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.abandon_change(id text) IS 'Leaves the cells that wait for an admin without a change, for good';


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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'cell_stats', NULL::json, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds,
     calls bigint, calls_per_second double precision, latency interval, errors bigint,
     segments bigint, segments_per_second double precision, segment_latency interval, segment_errors bigint,
     pool_open integer, pool_busy integer, pool_waiting integer, pool_limit integer, uptime interval);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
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
-- Name: dblink_connect(text, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.dblink_connect(text, text) RETURNS text
    LANGUAGE c STRICT PARALLEL RESTRICTED
    AS '$libdir/dblink', 'dblink_connect';


ALTER FUNCTION narugn.dblink_connect(text, text) OWNER TO postgres;

--
-- Name: dblink_disconnect(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.dblink_disconnect(text) RETURNS text
    LANGUAGE c STRICT PARALLEL RESTRICTED
    AS '$libdir/dblink', 'dblink_disconnect';


ALTER FUNCTION narugn.dblink_disconnect(text) OWNER TO postgres;

--
-- Name: dblink_error_message(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.dblink_error_message(text) RETURNS text
    LANGUAGE c STRICT PARALLEL RESTRICTED
    AS '$libdir/dblink', 'dblink_error_message';


ALTER FUNCTION narugn.dblink_error_message(text) OWNER TO postgres;

--
-- Name: dblink_fdw_validator(text[], oid); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.dblink_fdw_validator(text[], oid) RETURNS void
    LANGUAGE c STRICT PARALLEL SAFE
    AS '$libdir/dblink', 'dblink_fdw_validator';


ALTER FUNCTION narugn.dblink_fdw_validator(text[], oid) OWNER TO postgres;

--
-- Name: dblink_get_connections(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.dblink_get_connections() RETURNS text[]
    LANGUAGE c PARALLEL RESTRICTED
    AS '$libdir/dblink', 'dblink_get_connections';


ALTER FUNCTION narugn.dblink_get_connections() OWNER TO postgres;

--
-- Name: dblink_get_result(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.dblink_get_result(text) RETURNS SETOF record
    LANGUAGE c STRICT PARALLEL RESTRICTED
    AS '$libdir/dblink', 'dblink_get_result';


ALTER FUNCTION narugn.dblink_get_result(text) OWNER TO postgres;

--
-- Name: dblink_is_busy(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.dblink_is_busy(text) RETURNS integer
    LANGUAGE c STRICT PARALLEL RESTRICTED
    AS '$libdir/dblink', 'dblink_is_busy';


ALTER FUNCTION narugn.dblink_is_busy(text) OWNER TO postgres;

--
-- Name: dblink_send_query(text, text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.dblink_send_query(text, text) RETURNS integer
    LANGUAGE c STRICT PARALLEL RESTRICTED
    AS '$libdir/dblink', 'dblink_send_query';


ALTER FUNCTION narugn.dblink_send_query(text, text) OWNER TO postgres;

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
    -- This lock tells the sweep that someone is waiting for it.
    LOCK narugn.logic_retired IN ROW SHARE MODE;
    FOR tries IN 1..200 LOOP
        EXIT WHEN NOT EXISTS (SELECT FROM narugn.logic_retired WHERE NOT swept) AND NOT EXISTS (SELECT FROM narugn._dumps());
        PERFORM pg_sleep(0.05);
    END LOOP;
    PERFORM narugn._yield_to_dumps();
    EXECUTE format('DROP %s %s', aside.kind, aside.relation);
    PERFORM narugn._wake('sweep'); -- its types can go too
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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _step json;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
    -- Outside the blocks below, which are subtransactions of their own.
    IF (exec.atomic IS NOT false) AND pg_has_role('narugn_user', 'USAGE') AND current_setting('transaction_read_only') = 'off' THEN
        _step := narugn._begin_step(_link);
    END IF;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'exec', json_build_object('sql', sql, 'target', target, 'params', params, 'atomic', exec.atomic, 'parallel', exec.parallel), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(_step, CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, n bigint);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
END
$$;


ALTER FUNCTION narugn.exec(sql text, target text, params text[], atomic boolean, parallel integer) OWNER TO postgres;

--
-- Name: FUNCTION exec(sql text, target text, params text[], atomic boolean, parallel integer); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.exec(sql text, target text, params text[], atomic boolean, parallel integer) IS 'Runs writes or DDL on every cell, as part of this transaction';


--
-- Name: exec_json(text, text, text[], boolean, integer); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.exec_json(sql text, target text DEFAULT NULL::text, params text[] DEFAULT '{}'::text[], atomic boolean DEFAULT true, parallel integer DEFAULT NULL::integer) RETURNS TABLE(c narugn.cds, data jsonb)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _step json;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
    -- Outside the blocks below, which are subtransactions of their own.
    IF (exec_json.atomic IS NOT false) AND pg_has_role('narugn_user', 'USAGE') AND current_setting('transaction_read_only') = 'off' THEN
        _step := narugn._begin_step(_link);
    END IF;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'exec', json_build_object('sql', sql, 'target', target, 'params', params, 'atomic', exec_json.atomic, 'parallel', exec_json.parallel, 'json', true), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(_step, CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, data jsonb);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
END
$$;


ALTER FUNCTION narugn.exec_json(sql text, target text, params text[], atomic boolean, parallel integer) OWNER TO postgres;

--
-- Name: FUNCTION exec_json(sql text, target text, params text[], atomic boolean, parallel integer); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.exec_json(sql text, target text, params text[], atomic boolean, parallel integer) IS 'As exec, and returns the rows of RETURNING as JSON';


--
-- Name: execute_on(text, text, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.execute_on(target text, cell_function text, VARIADIC payload text[] DEFAULT '{}'::text[]) RETURNS TABLE(c narugn.cds, z bigint, dt interval, output text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _step json;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
    -- Outside the blocks below, which are subtransactions of their own.
    IF (current_setting('narugn.change', true) <> '') AND pg_has_role('narugn_user', 'USAGE') AND current_setting('transaction_read_only') = 'off' THEN
        _step := narugn._begin_step(_link);
    END IF;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'execute', json_build_object('function', cell_function, 'payload', payload::text, 'target', target), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(_step, CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, z bigint, dt interval, output text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _step json;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
    -- Outside the blocks below, which are subtransactions of their own.
    IF (current_setting('narugn.change', true) <> '') AND pg_has_role('narugn_user', 'USAGE') AND current_setting('transaction_read_only') = 'off' THEN
        _step := narugn._begin_step(_link);
    END IF;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'execute', json_build_object('function', cell_function, 'payload', payload::text), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(_step, CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, z bigint, dt interval, output text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _step json;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
    -- Outside the blocks below, which are subtransactions of their own.
    IF (current_setting('narugn.change', true) <> '') AND pg_has_role('narugn_user', 'USAGE') AND current_setting('transaction_read_only') = 'off' THEN
        _step := narugn._begin_step(_link);
    END IF;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'execute', json_build_object('function', cell_function, 'payload', payload::text, 'absolute', true), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(_step, CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, z bigint, t timestamptz, output text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
END
$$;


ALTER FUNCTION narugn.execute_sync_abs(cell_function text, VARIADIC payload text[]) OWNER TO postgres;

--
-- Name: FUNCTION execute_sync_abs(cell_function text, VARIADIC payload text[]); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.execute_sync_abs(cell_function text, VARIADIC payload text[]) IS 'As execute_sync, with the time at which each row was made';


--
-- Name: finish_change(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.finish_change(id text) RETURNS TABLE(c narugn.cds, state text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'settle_change', json_build_object('change', id, 'finish', true), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, state text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.finish_change(id text) OWNER TO postgres;

--
-- Name: FUNCTION finish_change(id text); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.finish_change(id text) IS 'Commits a change on the cells that wait for an admin, running it again if need be';


--
-- Name: grid_query(text, text, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.grid_query(sql text, target text DEFAULT NULL::text, params text[] DEFAULT '{}'::text[]) RETURNS SETOF record
    LANGUAGE plpgsql
    AS $_$
DECLARE
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
    _types text[];
    _wanted text[];
    _mismatch text;
    _array_nulls text := current_setting('array_nulls');
    _xmloption text := current_setting('xmloption');
    _misreads boolean := _array_nulls = 'off' OR _xmloption = 'document';
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'grid_query', json_build_object('sql', sql, 'target', target, 'params', params,
    'joins', current_setting('narugn.joins', true), 'gather_limit', current_setting('narugn.gather_limit', true)), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    IF _misreads THEN
        PERFORM set_config('array_nulls', 'on', true), set_config('xmloption', 'content', true);
    END IF;
    LOOP
        SELECT _note.level, _note.notice, _note.types INTO _level, _notice, _types
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
        CONTINUE WHEN _types IS NULL;
        _wanted := coalesce(_wanted, CASE WHEN current_setting('narugn.columns_' || (hash_array(_types) & 31)::text, true) <> '' THEN narugn._recall(_types) END, _types);
        -- A function cannot see the caller's column list; PostgreSQL's objection, which comes
        -- before any row is read, is the only way to learn the types that the caller wants.
        LOOP
            BEGIN
                RETURN QUERY EXECUTE $fetch$SELECT * FROM "narugn".dblink_get_result($1) AS page($fetch$
                    || array_to_string(_wanted, ',') || ')' USING _link;
                EXIT;
            EXCEPTION WHEN datatype_mismatch THEN
                GET STACKED DIAGNOSTICS _mismatch = PG_EXCEPTION_DETAIL;
                _wanted := narugn._retype(_wanted, _types, _mismatch, _notice ->> 'cell');
            END;
        END LOOP;
    END LOOP;
    IF _misreads THEN
        PERFORM set_config('array_nulls', _array_nulls, true), set_config('xmloption', _xmloption, true);
    END IF;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$_$;


ALTER FUNCTION narugn.grid_query(sql text, target text, params text[]) OWNER TO postgres;

--
-- Name: FUNCTION grid_query(sql text, target text, params text[]); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.grid_query(sql text, target text, params text[]) IS 'Runs a query on the cells as one database, and gives one answer';


--
-- Name: grid_query_columns(text, text, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.grid_query_columns(sql text, target text DEFAULT NULL::text, params text[] DEFAULT '{}'::text[]) RETURNS TABLE("position" integer, name text, type text)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'grid_query_columns', json_build_object('sql', sql, 'target', target, 'params', params,
    'joins', current_setting('narugn.joins', true), 'gather_limit', current_setting('narugn.gather_limit', true)), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(n integer, name text, type text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.grid_query_columns(sql text, target text, params text[]) OWNER TO postgres;

--
-- Name: FUNCTION grid_query_columns(sql text, target text, params text[]); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.grid_query_columns(sql text, target text, params text[]) IS 'The columns that grid_query would return, without running it';


--
-- Name: grid_query_json(text, text, text[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.grid_query_json(sql text, target text DEFAULT NULL::text, params text[] DEFAULT '{}'::text[]) RETURNS TABLE(data jsonb)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'grid_query_json', json_build_object('sql', sql, 'target', target, 'params', params,
    'joins', current_setting('narugn.joins', true), 'gather_limit', current_setting('narugn.gather_limit', true)), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(data jsonb);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.grid_query_json(sql text, target text, params text[]) OWNER TO postgres;

--
-- Name: FUNCTION grid_query_json(sql text, target text, params text[]); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.grid_query_json(sql text, target text, params text[]) IS 'As grid_query, with each row as JSON, so it needs no column list';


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
-- Name: job_delete(uuid[]); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_delete(VARIADIC ids uuid[]) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT narugn._job_require(ids IS NOT NULL, 'the array of ids is NULL', 'array_agg gives NULL for no rows; use ARRAY(SELECT ...) instead.');
    SELECT narugn._job_require(bool_and(id IS NOT NULL) IS NOT FALSE, 'a job''s id is NULL', 'The view narugn.jobs lists the jobs.') FROM unnest(ids) AS id;
    SELECT narugn._job_require_committed(ids);
    SELECT narugn._configure('job_delete_many', json_build_object('seen', array_agg(id) FILTER (WHERE seen), 'others', array_agg(id) FILTER (WHERE NOT seen)))
      FROM (SELECT id, job.id IS NOT NULL AS seen FROM (SELECT DISTINCT unnest(ids) AS id) AS asked LEFT JOIN narugn._job_status AS job USING (id)) AS asked
$$;


ALTER FUNCTION narugn.job_delete(VARIADIC ids uuid[]) OWNER TO postgres;

--
-- Name: FUNCTION job_delete(VARIADIC ids uuid[]); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_delete(VARIADIC ids uuid[]) IS 'Stops and removes any number of jobs';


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
    SELECT (narugn._job_submit('each', task, 1, 1e18::bigint, 1, NULL, payload, target, 1, max_cells, 3, NULL, pause))[1]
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
    SELECT (narugn._job_submit('map', task, 1, cardinality(items), 1, items, payload, target, min_cells, max_cells, attempts, timeout, '0'))[1]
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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'job_results', narugn._job_request(id, from_segment, to_segment), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(segment bigint, c narugn.cds, z bigint, output text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.job_results(id uuid, from_segment bigint, to_segment bigint) OWNER TO postgres;

--
-- Name: FUNCTION job_results(id uuid, from_segment bigint, to_segment bigint); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_results(id uuid, from_segment bigint, to_segment bigint) IS 'A job''s rows, in segment order';


--
-- Name: job_retention(); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_retention() RETURNS TABLE(c narugn.cds, keep interval)
    LANGUAGE plpgsql
    AS $$
DECLARE
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'job_retention', NULL::json, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, keep interval);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.job_retention() OWNER TO postgres;

--
-- Name: FUNCTION job_retention(); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_retention() IS 'How long each cell keeps the jobs that have ended; NULL is for ever';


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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'job_segments', narugn._job_request(id, from_segment, to_segment), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(segment bigint, lo bigint, hi bigint, state text, c narugn.cds, attempts integer, last_error text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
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
  WHERE (((NOT job.admin) AND (job.submitted_by = ( SELECT narugn._user_of(CURRENT_USER) AS _user_of))) OR has_table_privilege(('narugn.job'::regclass)::oid, 'SELECT'::text));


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
    SELECT (narugn._job_submit('range', task, lo, hi, segment_size, NULL, payload, target, min_cells, max_cells, attempts, timeout, '0'))[1]
$$;


ALTER FUNCTION narugn.job_submit(task text, lo bigint, hi bigint, segment_size bigint, payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval) OWNER TO postgres;

--
-- Name: FUNCTION job_submit(task text, lo bigint, hi bigint, segment_size bigint, payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_submit(task text, lo bigint, hi bigint, segment_size bigint, payload text[], target text, min_cells integer, max_cells integer, attempts integer, timeout interval) IS 'Cuts lo..hi into segments for the free cells, and returns the job''s id';


--
-- Name: job_submit_many(text, text[], text[], text, integer, interval); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.job_submit_many(task text, items text[], payload text[] DEFAULT '{}'::text[], target text DEFAULT NULL::text, attempts integer DEFAULT 3, timeout interval DEFAULT NULL::interval) RETURNS SETOF uuid
    LANGUAGE sql
    AS $$
    SELECT unnest(narugn._job_submit('many', task, 1, cardinality(items), 1, items, payload, target, 1, NULL, attempts, timeout, '0'))
$$;


ALTER FUNCTION narugn.job_submit_many(task text, items text[], payload text[], target text, attempts integer, timeout interval) OWNER TO postgres;

--
-- Name: FUNCTION job_submit_many(task text, items text[], payload text[], target text, attempts integer, timeout interval); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.job_submit_many(task text, items text[], payload text[], target text, attempts integer, timeout interval) IS 'As job_map, but each item is a job of its own; returns their ids in order';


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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'last_call', NULL::json, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, outcome text, n bigint, took interval, code text, message text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END
$$;


ALTER FUNCTION narugn.last_call() OWNER TO postgres;

--
-- Name: FUNCTION last_call(); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.last_call() IS 'What became of this session''s last call on each cell';


--
-- Name: latest_changes(bigint); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.latest_changes(n bigint) RETURNS TABLE(id text, at timestamp with time zone, role text, kind text, sql text, target text, state text, waiting_for narugn.cds[], ran_on narugn.cds[])
    LANGUAGE sql
    AS $_$
    WITH record AS MATERIALIZED (
        SELECT *, NULL::text AS waiting_for FROM narugn._change_records($1)
        UNION ALL
        SELECT NULL, u.id, u.at, u.role, u.kind, '', coalesce(u.target, ''), u.state, u.waiting_for::text
          FROM narugn._ask('unfinished_changes', '{"rollouts": true}') AS answer,
               json_to_record(answer) AS u(id text, at timestamptz, role text, kind text, target text, state text, waiting_for text[])
    ), script AS ( -- Cells that took part in different steps have different SQL.
        SELECT r.id, CASE WHEN count(*) = 1 THEN min(r.sql) ELSE string_agg(format('-- on %s:%s%s', r.cells, chr(10), r.sql), chr(10) ORDER BY r.cells) END AS sql
          FROM (SELECT r.id, r.sql, string_agg(r.c::text, ' ' ORDER BY r.c) AS cells FROM record AS r WHERE r.sql <> '' GROUP BY r.id, r.sql) AS r GROUP BY r.id
    )
    SELECT r.id, min(r.at), string_agg(DISTINCT nullif(r.role, ''), ', '), min(r.kind), min(script.sql), nullif(min(r.target), ''),
           CASE WHEN count(r.waiting_for) > 0 THEN min(r.state) FILTER (WHERE r.waiting_for IS NOT NULL)
                WHEN bool_or(r.state = 'abandoned') THEN 'abandoned'
                WHEN min(r.state) <> max(r.state) THEN 'partial'
                ELSE min(r.state) END,
           coalesce(min(r.waiting_for)::narugn.cds[], '{}'), coalesce(array_agg(r.c ORDER BY r.c) FILTER (WHERE r.sql <> ''), '{}')
      FROM record AS r LEFT JOIN script ON script.id = r.id
     GROUP BY r.id ORDER BY r.id DESC LIMIT $1
$_$;


ALTER FUNCTION narugn.latest_changes(n bigint) OWNER TO postgres;

--
-- Name: FUNCTION latest_changes(n bigint); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.latest_changes(n bigint) IS 'The newest n rows of the view changes, without reading the others';


--
-- Name: logic_deploy(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.logic_deploy(script text) RETURNS TABLE(change text, kind text, name text, cells narugn.cds[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'logic_deploy', json_build_object('script', script), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(what text, of_kind text, named text, on_cells narugn.cds[]);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'logic_plan', json_build_object('script', script), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(what text, of_kind text, named text, on_cells narugn.cds[]);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'logic_rollback', json_build_object('version', version), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(what text, of_kind text, named text, on_cells narugn.cds[]);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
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
    PERFORM narugn._wake('outbox');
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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
    _types text[];
    _wanted text[];
    _mismatch text;
    _array_nulls text := current_setting('array_nulls');
    _xmloption text := current_setting('xmloption');
    _misreads boolean := _array_nulls = 'off' OR _xmloption = 'document';
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'query', json_build_object('sql', sql, 'target', target, 'params', params), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    IF _misreads THEN
        PERFORM set_config('array_nulls', 'on', true), set_config('xmloption', 'content', true);
    END IF;
    LOOP
        SELECT _note.level, _note.notice, _note.types INTO _level, _notice, _types
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
        CONTINUE WHEN _types IS NULL;
        _wanted := coalesce(_wanted, CASE WHEN current_setting('narugn.columns_' || (hash_array(_types) & 31)::text, true) <> '' THEN narugn._recall(_types) END, _types);
        -- A function cannot see the caller's column list; PostgreSQL's objection, which comes
        -- before any row is read, is the only way to learn the types that the caller wants.
        LOOP
            BEGIN
                RETURN QUERY EXECUTE $fetch$SELECT * FROM "narugn".dblink_get_result($1) AS page($fetch$
                    || array_to_string(_wanted, ',') || ')' USING _link;
                EXIT;
            EXCEPTION WHEN datatype_mismatch THEN
                GET STACKED DIAGNOSTICS _mismatch = PG_EXCEPTION_DETAIL;
                _wanted := narugn._retype(_wanted, _types, _mismatch, _notice ->> 'cell');
            END;
        END LOOP;
    END LOOP;
    IF _misreads THEN
        PERFORM set_config('array_nulls', _array_nulls, true), set_config('xmloption', _xmloption, true);
    END IF;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'query_columns', json_build_object('sql', sql, 'target', target, 'params', params), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(n integer, name text, type text);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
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
    _link text := CASE WHEN NOT (current_user = session_user OR current_user = current_setting('role') OR pg_has_role(session_user, current_user, 'USAGE')) THEN 'narugn_lent'
                       WHEN pg_has_role('narugn_admin', 'USAGE') THEN 'narugn_admin_' || hashnameextended(current_user, 0)::text
                       WHEN pg_has_role('narugn_user', 'USAGE') THEN 'narugn_user_' || hashnameextended(current_user, 0)::text
                       ELSE 'narugn_lent' END;
    _request text;
    _committing text;
    _level text;
    _notice json;
    _fault json;
BEGIN
BEGIN
    -- Asking whether it is busy also reads the goodbye of a process that has stopped.
    IF (CASE WHEN _link <> 'narugn_lent' AND _link = ANY ("narugn".dblink_get_connections())
             THEN "narugn".dblink_is_busy(_link) = 1 OR "narugn".dblink_error_message(_link) <> 'OK'
             ELSE true END) THEN
        IF narugn._in_restore() THEN
            RETURN;
        END IF;
        PERFORM narugn._open_link(_link);
    END IF;
    _request := json_build_array(
        'query_json', json_build_object('sql', sql, 'target', target, 'params', params), clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    IF octet_length(_request) > 64 * 1024 * 1024 THEN
        -- The process refuses it, so that it is the session's last call.
        _request := json_build_array(
        'too_large', NULL, clock_timestamp(), current_setting('transaction_read_only') = 'on', ARRAY[current_setting('timezone', true), current_setting('timezone_abbreviations', true), current_setting('datestyle', true), current_setting('intervalstyle', true), current_setting('lc_monetary', true), current_setting('lc_numeric', true), current_setting('lc_time', true), current_setting('extra_float_digits', true), current_setting('bytea_output', true), current_setting('xmlbinary', true), current_setting('xmloption', true), current_setting('array_nulls', true), current_setting('standard_conforming_strings', true), current_setting('backslash_quote', true), current_setting('escape_string_warning', true), current_setting('transform_null_equals', true), current_setting('quote_all_identifiers', true), current_setting('default_text_search_config', true), current_setting('gin_fuzzy_search_limit', true), current_setting('row_security', true), current_setting('check_function_bodies', true), current_setting('client_min_messages', true), current_setting('statement_timeout', true), current_setting('lock_timeout', true), current_setting('narugn.target', true), current_setting('narugn.partial', true), current_setting('narugn.forward', true), current_setting('narugn.progress', true)],
        CASE WHEN current_setting('narugn.forward', true) <> '' THEN narugn._forwarded() END,
        coalesce(CASE WHEN current_setting('narugn.change', true) <> '' OR pg_current_xact_id_if_assigned() IS NOT NULL
            THEN json_build_object('xid', pg_current_xact_id_if_assigned()::text, 'change', current_setting('narugn.change', true)) END))::text;
    END IF;
    IF "narugn".dblink_send_query(_link, _request) = 0 THEN
        RAISE connection_failure USING MESSAGE = 'could not send the request to this cell''s process',
            HINT = 'Check that "narugn serve" is running, and try again.';
    END IF;
    LOOP
        RETURN QUERY SELECT _page.* FROM "narugn".dblink_get_result(_link) AS _page(c narugn.cds, data jsonb);
        SELECT _note.level, _note.notice INTO _level, _notice
          FROM "narugn".dblink_get_result(_link) AS _note(level text, notice json, types text[]);
        EXIT WHEN NOT FOUND;
        IF _level IS NULL THEN
            NULL;
        ELSIF _level = 'ERROR' THEN
            _fault := _notice;
        ELSIF _level IN ('COMMIT', 'TIMEOUTS') THEN
            -- A question. A load commits only on the word of a caller that has not been cancelled.
            PERFORM FROM "narugn".dblink_get_result(_link) AS _end(nothing text);
            _committing := _notice #>> '{}';
            PERFORM "narugn".dblink_send_query(_link, CASE WHEN _level = 'COMMIT' THEN 'commit' ELSE narugn._chosen_timeouts() END);
        ELSE
            PERFORM narugn._raise(_level, _notice);
        END IF;
    END LOOP;
    IF _link = 'narugn_lent' THEN
        _link := narugn._close_link(_link);
    END IF;
EXCEPTION
    WHEN query_canceled OR OTHERS THEN
        -- Hanging up is what stops the work, and it leaves no unread rows for the next call.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
        RAISE;
END;
EXCEPTION
    WHEN query_canceled THEN
        -- PostgreSQL signals a cancel twice, and the second can arrive late enough to end the handler above.
        _link := narugn._close_link(_link, SQLSTATE, SQLERRM, _fault, _committing);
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
-- Name: set_job_retention(interval); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.set_job_retention(keep interval) RETURNS void
    LANGUAGE sql
    AS $$ SELECT narugn._configure('set_job_retention', narugn._job_keep(keep)) $$;


ALTER FUNCTION narugn.set_job_retention(keep interval) OWNER TO postgres;

--
-- Name: FUNCTION set_job_retention(keep interval); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.set_job_retention(keep interval) IS 'Has the cells delete each job so long after it has ended';


--
-- Name: set_job_retention(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.set_job_retention(keep text) RETURNS void
    LANGUAGE sql
    AS $_$
    SELECT narugn._job_require(keep IS NULL OR keep !~ '^[-+@0-9.[:space:]]*$', format('keep is %L, which has no unit', keep), 'Write it as ''30 days'' or ''12 hours''.');
    SELECT narugn.set_job_retention(keep::interval)
$_$;


ALTER FUNCTION narugn.set_job_retention(keep text) OWNER TO postgres;

--
-- Name: FUNCTION set_job_retention(keep text); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.set_job_retention(keep text) IS 'Has the cells delete each job so long after it has ended';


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
-- Name: unfinished_changes(text); Type: FUNCTION; Schema: narugn; Owner: postgres
--

CREATE FUNCTION narugn.unfinished_changes(id text DEFAULT NULL::text) RETURNS TABLE(change text, at timestamp with time zone, role text, kind text, sql text, target text, state text, waiting_for narugn.cds[], needs_admin boolean, reason text)
    LANGUAGE sql
    AS $_$
    SELECT r.id, r.at, r.role, r.kind, r.sql, r.target, r.state, r.waiting_for::narugn.cds[], r.needs_admin, r.reason
      FROM narugn._ask('unfinished_changes', pg_catalog.json_build_object('change', $1)) AS answer,
           pg_catalog.json_to_record(answer) AS r(id text, at timestamptz, role text, kind text, sql text, target text, state text,
                                                  waiting_for text[], needs_admin boolean, reason text)
$_$;


ALTER FUNCTION narugn.unfinished_changes(id text) OWNER TO postgres;

--
-- Name: FUNCTION unfinished_changes(id text); Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON FUNCTION narugn.unfinished_changes(id text) IS 'The changes that some cell has not finished, and why; or what became of one change';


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
-- Name: _connect(text); Type: AGGREGATE; Schema: narugn; Owner: postgres
--

CREATE AGGREGATE narugn._connect(link text) (
    SFUNC = narugn._name_connection,
    STYPE = narugn._connection,
    FINALFUNC = narugn._open_connection
);


ALTER AGGREGATE narugn._connect(link text) OWNER TO postgres;

--
-- Name: _float_state(double precision); Type: AGGREGATE; Schema: narugn; Owner: postgres
--

CREATE AGGREGATE narugn._float_state(double precision) (
    SFUNC = float8_accum,
    STYPE = double precision[],
    INITCOND = '{0,0,0}',
    COMBINEFUNC = float8_combine,
    PARALLEL = safe
);


ALTER AGGREGATE narugn._float_state(double precision) OWNER TO postgres;

--
-- Name: _float_states(double precision[]); Type: AGGREGATE; Schema: narugn; Owner: postgres
--

CREATE AGGREGATE narugn._float_states(double precision[]) (
    SFUNC = float8_combine,
    STYPE = double precision[],
    INITCOND = '{0,0,0}'
);


ALTER AGGREGATE narugn._float_states(double precision[]) OWNER TO postgres;

--
-- Name: _job_add(narugn.job, text[]); Type: AGGREGATE; Schema: narugn; Owner: postgres
--

CREATE AGGREGATE narugn._job_add(narugn.job, text[]) (
    SFUNC = narugn._job_sign,
    STYPE = narugn._submission,
    FINALFUNC = narugn._job_store
);


ALTER AGGREGATE narugn._job_add(narugn.job, text[]) OWNER TO postgres;

--
-- Name: _pair_state(double precision, double precision); Type: AGGREGATE; Schema: narugn; Owner: postgres
--

CREATE AGGREGATE narugn._pair_state(double precision, double precision) (
    SFUNC = float8_regr_accum,
    STYPE = double precision[],
    INITCOND = '{0,0,0,0,0,0}',
    COMBINEFUNC = float8_regr_combine,
    PARALLEL = safe
);


ALTER AGGREGATE narugn._pair_state(double precision, double precision) OWNER TO postgres;

--
-- Name: _pair_states(double precision[]); Type: AGGREGATE; Schema: narugn; Owner: postgres
--

CREATE AGGREGATE narugn._pair_states(double precision[]) (
    SFUNC = float8_regr_combine,
    STYPE = double precision[],
    INITCOND = '{0,0,0,0,0,0}'
);


ALTER AGGREGATE narugn._pair_states(double precision[]) OWNER TO postgres;

--
-- Name: job_batch; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.job_batch (
    job uuid NOT NULL,
    admin boolean DEFAULT false NOT NULL,
    batch bigint NOT NULL,
    output text[] NOT NULL,
    role text DEFAULT ''::text NOT NULL
);


ALTER TABLE narugn.job_batch OWNER TO postgres;

--
-- Name: _job_batch_user; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn._job_batch_user WITH (security_barrier='true') AS
 SELECT job_batch.job,
    job_batch.admin,
    job_batch.batch,
    job_batch.output,
    job_batch.role
   FROM narugn.job_batch
  WHERE ((NOT job_batch.admin) AND (job_batch.role = ANY (ARRAY[''::text, ( SELECT narugn._user_of(CURRENT_USER) AS _user_of)])));


ALTER TABLE narugn._job_batch_user OWNER TO postgres;

--
-- Name: _job_functions; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn._job_functions AS
 SELECT substr((pg_proc.proname)::text, (length('task_'::text) + 1)) AS name,
    (pg_proc.provolatile <> 'v'::"char") AS pure,
    pg_proc.proretset AS returns_set,
    pg_proc.proname
   FROM pg_proc
  WHERE ((pg_proc.pronamespace = (to_regnamespace('narugn_logic'::text))::oid) AND (pg_proc.proname ~~ 'task\_%'::text) AND (pg_proc.prokind = 'f'::"char") AND (ARRAY( SELECT unnest(pg_proc.proargtypes) AS unnest) = (ARRAY['bigint'::regtype, 'bigint'::regtype, 'text[]'::regtype])::oid[]));


ALTER TABLE narugn._job_functions OWNER TO postgres;

--
-- Name: _job_uncommitted; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn._job_uncommitted WITH (security_barrier='true') AS
 SELECT job.id
   FROM narugn.job
  WHERE ((job.state = 'waiting'::text) AND (job.queued_in = pg_current_xact_id_if_assigned()));


ALTER TABLE narugn._job_uncommitted OWNER TO postgres;

--
-- Name: _logic_changed_during_dump; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn._logic_changed_during_dump AS
 SELECT;


ALTER TABLE narugn._logic_changed_during_dump OWNER TO postgres;

--
-- Name: _proof; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn._proof AS
 SELECT;


ALTER TABLE narugn._proof OWNER TO postgres;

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
-- Name: change; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.change (
    id uuid NOT NULL,
    coordinator text NOT NULL,
    at timestamp with time zone NOT NULL,
    role text NOT NULL,
    kind text NOT NULL,
    target text NOT NULL,
    sql text NOT NULL,
    state text NOT NULL
);


ALTER TABLE narugn.change OWNER TO postgres;

--
-- Name: change_decision; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.change_decision (
    id uuid NOT NULL,
    decision bytea NOT NULL
);


ALTER TABLE narugn.change_decision OWNER TO postgres;

--
-- Name: change_epoch; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.change_epoch (
    only_row boolean DEFAULT true NOT NULL,
    epoch bigint NOT NULL,
    CONSTRAINT change_epoch_only_row_check CHECK (only_row)
);


ALTER TABLE narugn.change_epoch OWNER TO postgres;

--
-- Name: change_hook; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE UNLOGGED TABLE narugn.change_hook (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    change text NOT NULL,
    round integer
);


ALTER TABLE narugn.change_hook OWNER TO postgres;

--
-- Name: change_note; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.change_note (
    id uuid NOT NULL,
    coordinator text NOT NULL
);


ALTER TABLE narugn.change_note OWNER TO postgres;

--
-- Name: change_verdict; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.change_verdict (
    id uuid NOT NULL
);


ALTER TABLE narugn.change_verdict OWNER TO postgres;

--
-- Name: changes; Type: VIEW; Schema: narugn; Owner: postgres
--

CREATE VIEW narugn.changes AS
 SELECT latest_changes.id,
    latest_changes.at,
    latest_changes.role,
    latest_changes.kind,
    latest_changes.sql,
    latest_changes.target,
    latest_changes.state,
    latest_changes.waiting_for,
    latest_changes.ran_on
   FROM narugn.latest_changes(NULL::bigint) latest_changes(id, at, role, kind, sql, target, state, waiting_for, ran_on);


ALTER TABLE narugn.changes OWNER TO postgres;

--
-- Name: VIEW changes; Type: COMMENT; Schema: narugn; Owner: postgres
--

COMMENT ON VIEW narugn.changes IS 'Every write made through Narugn, from the cells that answer; a user sees only their own';


--
-- Name: claim; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.claim (
    only_row boolean DEFAULT true NOT NULL,
    process integer NOT NULL,
    database_id oid NOT NULL,
    CONSTRAINT claim_only_row_check CHECK (only_row)
);


ALTER TABLE narugn.claim OWNER TO postgres;

--
-- Name: door; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.door (
    only_row boolean DEFAULT true NOT NULL,
    conninfo text NOT NULL,
    database_id oid NOT NULL,
    server_start timestamp with time zone NOT NULL,
    process_key text DEFAULT ''::text NOT NULL,
    CONSTRAINT door_only_row_check CHECK (only_row)
);


ALTER TABLE narugn.door OWNER TO postgres;

--
-- Name: job_forgotten; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.job_forgotten (
    job uuid NOT NULL
);


ALTER TABLE narugn.job_forgotten OWNER TO postgres;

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
-- Name: job_retention; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.job_retention (
    only_row boolean DEFAULT true NOT NULL,
    keep interval,
    CONSTRAINT job_retention_keep_check CHECK (((keep >= '00:00:00'::interval) AND (keep <= '100 years'::interval))),
    CONSTRAINT job_retention_only_row_check CHECK (only_row)
);


ALTER TABLE narugn.job_retention OWNER TO postgres;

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
    properties text[],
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

ALTER TABLE ONLY narugn.logic_mark REPLICA IDENTITY FULL;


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
-- Name: migration; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.migration (
    number integer NOT NULL,
    rollout uuid NOT NULL,
    at timestamp with time zone NOT NULL,
    role text NOT NULL,
    target text NOT NULL,
    ledger text NOT NULL,
    kind text NOT NULL,
    version bigint NOT NULL,
    previous bigint NOT NULL,
    file text NOT NULL,
    hash text NOT NULL
);


ALTER TABLE narugn.migration OWNER TO postgres;

--
-- Name: migration_progress; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.migration_progress (
    ledger text NOT NULL,
    progress json NOT NULL
);


ALTER TABLE narugn.migration_progress OWNER TO postgres;

--
-- Name: migration_state; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.migration_state (
    only_row boolean DEFAULT true NOT NULL,
    state json NOT NULL,
    CONSTRAINT migration_state_only_row_check CHECK (only_row)
);


ALTER TABLE narugn.migration_state OWNER TO postgres;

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
-- Name: rollout; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.rollout (
    id uuid NOT NULL,
    at timestamp with time zone NOT NULL,
    role text NOT NULL,
    kind text NOT NULL,
    target text NOT NULL,
    state text NOT NULL,
    revision bigint NOT NULL,
    details json NOT NULL
);


ALTER TABLE narugn.rollout OWNER TO postgres;

--
-- Name: rollout_folder; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.rollout_folder (
    hash text NOT NULL,
    folder bytea NOT NULL
);


ALTER TABLE narugn.rollout_folder OWNER TO postgres;

--
-- Name: schema_migrations; Type: TABLE; Schema: narugn; Owner: postgres
--

CREATE TABLE narugn.schema_migrations (
    version integer DEFAULT 13 NOT NULL,
    api text NOT NULL,
    objects text[] DEFAULT '{"table narugn.schema_migrations","function narugn.dblink_connect(pg_catalog.text,pg_catalog.text)","function narugn.dblink_disconnect(pg_catalog.text)","function narugn.dblink_send_query(pg_catalog.text,pg_catalog.text)","function narugn.dblink_get_result(pg_catalog.text)","function narugn.dblink_is_busy(pg_catalog.text)","function narugn.dblink_error_message(pg_catalog.text)","function narugn.dblink_get_connections()","function narugn.dblink_fdw_validator(pg_catalog.text[],pg_catalog.oid)","type narugn.cds","type narugn.cdt","table narugn.cell","table narugn.member","table narugn.door","table narugn.logic_version","table narugn.logic_inventory","table narugn.logic_holding","table narugn.logic_retired","table narugn.logic_mark","table narugn.job","table narugn.job_item","table narugn.job_result","table narugn.job_batch","sequence narugn.outbox_id_seq","table narugn.outbox","table narugn.job_retention","table narugn.change","table narugn.change_decision","table narugn.change_epoch","table narugn.change_verdict","table narugn.change_note","table narugn.change_hook","table narugn.claim","table narugn.migration","table narugn.migration_progress","table narugn.migration_state","table narugn.rollout","table narugn.rollout_folder","view narugn._proof","type narugn._connection","type narugn._submission","table narugn.job_forgotten","function narugn.here()","function narugn._close_link(pg_catalog.text,pg_catalog.text,pg_catalog.text,pg_catalog.json,pg_catalog.text)","function narugn._raise_about(pg_catalog.json)","function narugn._in_restore()","function narugn._forwarded()","function narugn._chosen_timeouts()","function narugn._raise(pg_catalog.text,pg_catalog.json)","function narugn._retype(pg_catalog.text[],pg_catalog.text[],pg_catalog.text,pg_catalog.text)","function narugn._recall(pg_catalog.text[])","function narugn._ask(pg_catalog.text,pg_catalog.json)","function narugn._wake(pg_catalog.text)","function narugn.execute_sync(pg_catalog.text,pg_catalog.text[])","function narugn.execute_sync_abs(pg_catalog.text,pg_catalog.text[])","function narugn.execute_on(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.query(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.query_json(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.query_columns(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.exec(pg_catalog.text,pg_catalog.text,pg_catalog.text[],boolean,integer)","function narugn.exec_json(pg_catalog.text,pg_catalog.text,pg_catalog.text[],boolean,integer)","function narugn._dry_run(pg_catalog.text,pg_catalog.text,pg_catalog.text[],boolean)","procedure narugn._require_valid_index(pg_catalog.text,pg_catalog.text)","function narugn.last_call()","function narugn._configure(pg_catalog.text,pg_catalog.json)","function narugn.configure_cell(pg_catalog.text,pg_catalog.text,pg_catalog.polygon,pg_catalog.text,pg_catalog.text,narugn.cds)","function narugn.configure_cell(narugn.cds,pg_catalog.text,narugn.cds)","function narugn.api_connect(pg_catalog.text)","function narugn.remove_cell(narugn.cds)","function narugn.set_polygon(pg_catalog.polygon)","function narugn.set_tag(pg_catalog.text,pg_catalog.text)","view narugn.cells","function narugn._dblink_options(boolean)","function narugn._user_of(pg_catalog.name)","function narugn._is_admin()","function narugn._name_connection(narugn._connection,pg_catalog.text)","function narugn._open_connection(narugn._connection)","aggregate narugn._connect(pg_catalog.text)","function narugn._open_link(pg_catalog.text)","function narugn._create_login(pg_catalog.name,pg_catalog.name)","function narugn._job_require(boolean,pg_catalog.text,pg_catalog.text,pg_catalog.text)","function narugn._job_problem(narugn.job,pg_catalog.text[])","function narugn._job_ids(pg_catalog.text,bigint)","function narugn._job_sign(narugn._submission,narugn.job,pg_catalog.text[])","function narugn._job_store(narugn._submission)","aggregate narugn._job_add(narugn.job,pg_catalog.text[])","function narugn._job_submit(pg_catalog.text,pg_catalog.text,bigint,bigint,bigint,pg_catalog.text[],pg_catalog.text[],pg_catalog.text,integer,integer,integer,interval,interval)","view narugn._job_functions","function narugn.job_submit(pg_catalog.text,bigint,bigint,bigint,pg_catalog.text[],pg_catalog.text,integer,integer,integer,interval)","function narugn.job_map(pg_catalog.text,pg_catalog.text[],pg_catalog.text[],pg_catalog.text,integer,integer,integer,interval)","function narugn.job_submit_many(pg_catalog.text,pg_catalog.text[],pg_catalog.text[],pg_catalog.text,integer,interval)","function narugn.job_each(pg_catalog.text,pg_catalog.text[],pg_catalog.text,integer,interval)","view narugn._job_batch_user","view narugn._job_status","view narugn.jobs","function narugn.job_status(pg_catalog.uuid)","view narugn._job_uncommitted","function narugn._job_require_committed(pg_catalog.uuid[])","function narugn._job_request(pg_catalog.uuid,bigint,bigint)","function narugn.job_results(pg_catalog.uuid,bigint,bigint)","function narugn.job_segments(pg_catalog.uuid,bigint,bigint)","function narugn.job_wait(pg_catalog.uuid)","function narugn.job_cancel(pg_catalog.uuid)","function narugn.job_retry(pg_catalog.uuid)","function narugn.job_delete(pg_catalog.uuid)","function narugn.job_delete(pg_catalog.uuid[])","function narugn.job_retention()","function narugn._job_keep(interval)","function narugn.set_job_retention(interval)","function narugn.set_job_retention(pg_catalog.text)","function narugn._mark_state(pg_catalog.regclass,pg_catalog.\"char\"[],pg_catalog.text,pg_catalog.text)","function narugn.state_table(pg_catalog.regclass,pg_catalog.text)","function narugn.state_sequence(pg_catalog.regclass)","function narugn._refuse_late_write()","function narugn._refuse_altering_state(pg_catalog.text)","function narugn._guard_state()","function narugn._dumps()","function narugn._yield_to_dumps()","function narugn._yield_to_dumps_at_commit()","view narugn._logic_changed_during_dump","function narugn.logic_plan(pg_catalog.text)","function narugn.logic_deploy(pg_catalog.text)","function narugn.logic_rollback(bigint)","view narugn.logic_history","view narugn.logic_state","function narugn.drop_set_aside(pg_catalog.text)","function narugn._post(pg_catalog.text,pg_catalog.text)","function narugn.notify_all(pg_catalog.text,pg_catalog.text)","function narugn.grid_query(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.grid_query_json(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.grid_query_columns(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","aggregate narugn._float_state(double precision)","aggregate narugn._float_states(double precision[])","aggregate narugn._pair_state(double precision,double precision)","aggregate narugn._pair_states(double precision[])","function narugn._type_definition(pg_catalog.oid,pg_catalog.text)","function narugn.cell_stats()","function narugn._change_id()","function narugn._begin_step(pg_catalog.text)","function narugn._end_change(pg_catalog.text,pg_catalog.json)","function narugn._verdict_lock(pg_catalog.uuid)","function narugn._commit_change()","function narugn._may_notify()","function narugn.unfinished_changes(pg_catalog.text)","function narugn.finish_change(pg_catalog.text)","function narugn.abandon_change(pg_catalog.text)","function narugn._record_change(pg_catalog.uuid,pg_catalog.text,timestamp with time zone,pg_catalog.text,pg_catalog.text,pg_catalog.text,pg_catalog.text)","function narugn._change_records(bigint)","function narugn.latest_changes(bigint)","view narugn.changes"}'::text[] NOT NULL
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
-- Name: _job_batch_user role; Type: DEFAULT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn._job_batch_user ALTER COLUMN role SET DEFAULT narugn._user_of(CURRENT_USER);


--
-- Data for Name: cell; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.cell (only_row, id, x, y, found_at) FROM stdin;
t	c7ace67b-cb6a-41b7-864e-13277250564d	1	1	host=127.0.0.1 port=24989
\.


--
-- Data for Name: change; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.change (id, coordinator, at, role, kind, target, sql, state) FROM stdin;
01a2de6c-3438-6f86-9b32-f6d278714f35		2027-01-04 01:59:22.848305+00	postgres	configuration		make the database cell (1,1)	committed
01a2de6c-34f5-0e28-2fd7-07c655fa73e3	c7ace67b-cb6a-41b7-864e-13277250564d	2027-01-04 01:59:23.135628+00	postgres	exec		CREATE TABLE public.gate ()	committed
01a2de6c-3535-0034-aca5-2915e07600d0	c7ace67b-cb6a-41b7-864e-13277250564d	2027-01-04 01:59:23.18936+00	postgres	logic		load version 1	committed
01a2de6c-3589-444d-20f8-adb3216f3be7	c7ace67b-cb6a-41b7-864e-13277250564d	2027-01-04 01:59:23.273408+00	postgres	logic		load version 2	committed
01a2de6c-3619-6f48-104f-d6c2adb9a240		2027-01-04 01:59:23.417+00	postgres	configuration		set_tag('region', 'eu')	committed
01a2de6c-362c-4014-513a-a7d864dc85e2	c7ace67b-cb6a-41b7-864e-13277250564d	2027-01-04 01:59:23.446415+00	postgres	exec		DELETE FROM public.gate	committed
01a2de6c-3664-bcd5-aba0-47ec0444a1cc		2027-01-04 01:59:23.492526+00	postgres	job		submit task squares as job 978504a3-eda1-4c38-816f-a526182263cc	committed
\.


--
-- Data for Name: change_decision; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.change_decision (id, decision) FROM stdin;
\.


--
-- Data for Name: change_epoch; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.change_epoch (only_row, epoch) FROM stdin;
t	1
\.


--
-- Data for Name: change_hook; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.change_hook (id, change, round) FROM stdin;
0d8239e2-0034-48a8-8924-ca15c54eb1f6	01a2de6c34f50e282fd707c655fa73e3	0
dfa1fa82-d8ca-41d4-a912-c4b6cdc141f2	01a2de6c34f50e282fd707c655fa73e3	1
b61f8506-c550-404f-a112-27782d763f34	01a2de6c34f50e282fd707c655fa73e3	\N
23eab292-c5b1-4689-be71-4554c6304ac0	01a2de6c362c4014513aa7d864dc85e2	0
829b5f67-d2bb-4064-95bb-83fd14d6fa00	01a2de6c362c4014513aa7d864dc85e2	1
9b862427-c0fc-413e-925b-1284307f3d69	01a2de6c362c4014513aa7d864dc85e2	\N
\.


--
-- Data for Name: change_note; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.change_note (id, coordinator) FROM stdin;
\.


--
-- Data for Name: change_verdict; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.change_verdict (id) FROM stdin;
\.


--
-- Data for Name: claim; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.claim (only_row, process, database_id) FROM stdin;
t	2100869029	16384
\.


--
-- Data for Name: door; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.door (only_row, conninfo, database_id, server_start, process_key) FROM stdin;
t	host=127.0.0.1 port=22322 dbname=nq3scrz7xwa5wcicvjiplcrr5h sslmode=disable channel_binding=disable sslrootcert=/dev/null/none sslcert=/dev/null/none gssencmode=disable ssl_min_protocol_version=TLSv1.2 ssl_max_protocol_version='' hostaddr='' options='' replication='' target_session_attrs=any client_encoding=UTF8 connect_timeout=5 keepalives=1 keepalives_idle=2 keepalives_interval=1 tcp_user_timeout=5000	16384	2027-01-04 01:59:21.455533+00	2535d2bc-52eb-4421-9477-cbce127690f0
\.


--
-- Data for Name: job; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.job (id, kind, task, is_logic, lo, hi, segment_size, payload, largest_item, target, min_cells, max_cells, attempts, timeout, pause, admin, settings, submitted_by, submitted_at, revision, state, logic_version, logic_hash, done, total, done_through, handed_out, open, cells_at_work, waiting_for, last_error, started_at, ended_at, queued_in, home_id) FROM stdin;
978504a3-eda1-4c38-816f-a526182263cc	range	squares	t	1	600	10	{300}	0	\N	1	\N	30	\N	00:00:00	t	{"lc_time": "C.UTF-8", "timezone": "Etc/UTC", "lc_numeric": "C.UTF-8", "lc_monetary": "C.UTF-8", "default_text_search_config": "pg_catalog.english"}	postgres	2027-01-04 01:59:23.49132+00	3	running	2	f20f71eff49d523ecba233e6ba069329dd5bc6eb6fbadd2105eb2d63d54ebffa	25	60	25	36	[{"x": 1, "y": 1, "last": 31, "first": 26, "state": "running", "attempts": 0}, {"x": 1, "y": 1, "last": 36, "first": 32, "state": "running", "attempts": 0}]	1	\N	\N	2027-01-04 01:59:23.5087+00	\N	753	\N
\.


--
-- Data for Name: job_batch; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.job_batch (job, admin, batch, output, role) FROM stdin;
\.


--
-- Data for Name: job_forgotten; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.job_forgotten (job) FROM stdin;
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
978504a3-eda1-4c38-816f-a526182263cc	2	1	1	1	\N	{121,144,169,196,225,256,289,324,361,400}
978504a3-eda1-4c38-816f-a526182263cc	3	1	1	1	\N	{441,484,529,576,625,676,729,784,841,900}
978504a3-eda1-4c38-816f-a526182263cc	4	1	1	1	\N	{961,1024,1089,1156,1225,1296,1369,1444,1521,1600}
978504a3-eda1-4c38-816f-a526182263cc	5	1	1	1	\N	{1681,1764,1849,1936,2025,2116,2209,2304,2401,2500}
978504a3-eda1-4c38-816f-a526182263cc	6	1	1	1	\N	{2601,2704,2809,2916,3025,3136,3249,3364,3481,3600}
978504a3-eda1-4c38-816f-a526182263cc	7	1	1	1	\N	{3721,3844,3969,4096,4225,4356,4489,4624,4761,4900}
978504a3-eda1-4c38-816f-a526182263cc	8	1	1	1	\N	{5041,5184,5329,5476,5625,5776,5929,6084,6241,6400}
978504a3-eda1-4c38-816f-a526182263cc	9	1	1	1	\N	{6561,6724,6889,7056,7225,7396,7569,7744,7921,8100}
978504a3-eda1-4c38-816f-a526182263cc	10	1	1	1	\N	{8281,8464,8649,8836,9025,9216,9409,9604,9801,10000}
978504a3-eda1-4c38-816f-a526182263cc	11	1	1	1	\N	{10201,10404,10609,10816,11025,11236,11449,11664,11881,12100}
978504a3-eda1-4c38-816f-a526182263cc	12	1	1	1	\N	{12321,12544,12769,12996,13225,13456,13689,13924,14161,14400}
978504a3-eda1-4c38-816f-a526182263cc	13	1	1	1	\N	{14641,14884,15129,15376,15625,15876,16129,16384,16641,16900}
978504a3-eda1-4c38-816f-a526182263cc	14	1	1	1	\N	{17161,17424,17689,17956,18225,18496,18769,19044,19321,19600}
978504a3-eda1-4c38-816f-a526182263cc	15	1	1	1	\N	{19881,20164,20449,20736,21025,21316,21609,21904,22201,22500}
978504a3-eda1-4c38-816f-a526182263cc	16	1	1	1	\N	{22801,23104,23409,23716,24025,24336,24649,24964,25281,25600}
978504a3-eda1-4c38-816f-a526182263cc	17	1	1	1	\N	{25921,26244,26569,26896,27225,27556,27889,28224,28561,28900}
978504a3-eda1-4c38-816f-a526182263cc	18	1	1	1	\N	{29241,29584,29929,30276,30625,30976,31329,31684,32041,32400}
978504a3-eda1-4c38-816f-a526182263cc	19	1	1	1	\N	{32761,33124,33489,33856,34225,34596,34969,35344,35721,36100}
978504a3-eda1-4c38-816f-a526182263cc	20	1	1	1	\N	{36481,36864,37249,37636,38025,38416,38809,39204,39601,40000}
978504a3-eda1-4c38-816f-a526182263cc	21	1	1	1	\N	{40401,40804,41209,41616,42025,42436,42849,43264,43681,44100}
978504a3-eda1-4c38-816f-a526182263cc	22	1	1	1	\N	{44521,44944,45369,45796,46225,46656,47089,47524,47961,48400}
978504a3-eda1-4c38-816f-a526182263cc	23	1	1	1	\N	{48841,49284,49729,50176,50625,51076,51529,51984,52441,52900}
978504a3-eda1-4c38-816f-a526182263cc	24	1	1	1	\N	{53361,53824,54289,54756,55225,55696,56169,56644,57121,57600}
978504a3-eda1-4c38-816f-a526182263cc	25	1	1	1	\N	{58081,58564,59049,59536,60025,60516,61009,61504,62001,62500}
978504a3-eda1-4c38-816f-a526182263cc	1	1	1	1	\N	{1,4,9,16,25,36,49,64,81,100}
\.


--
-- Data for Name: job_retention; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.job_retention (only_row, keep) FROM stdin;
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

COPY narugn.logic_inventory (only_row, objects, respelt, properties) FROM stdin;
t	{"function narugn_logic.cell_edition(pg_catalog.text[],narugn.cdt[])","function narugn_logic.cell_path(pg_catalog.text[],narugn.cdt[])","function narugn_logic.task_squares(bigint,bigint,pg_catalog.text[])","table constraint ledger_pkey on narugn_logic.ledger","table narugn_logic.ledger"}	{}	{32e3abc3f6081ea1664bbed587162df2,38b65e9eea751a0cf43131a7615c40f6,40bb111c773bee587b5b85622833e15e,42778e020f030d3a27e7a61e570c5a21,8eff8377df3582d0e4174fc34f4eb937,93fbb323e7e62ed30ce7d4c35c8ad723,c11195713b0b57c95b9a7ac8408fa8ff,ec322278f6b7aae05b11e40d19106e4c}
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
1	0	873bd53df79cba220aa213857aaab0bc32f88b79efb660fa493dd6c5425e62cb	CREATE TABLE ledger (id bigint PRIMARY KEY);\nSELECT state_table('ledger');\n\nCREATE FUNCTION cell_edition(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text)\nRETURNS SETOF record LANGUAGE sql AS $$ SELECT 1::bigint, clock_timestamp(), 'first' $$;\n\nCREATE FUNCTION cell_path(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text)\nRETURNS SETOF record LANGUAGE sql AS $$ SELECT 1::bigint, clock_timestamp(), string_agg(c::text, ' ') FROM unnest(walked) $$;\n\n-- The squares of the numbers. Those past payload[1] wait for a row in public.gate,\n-- which keeps a job unfinished for as long as a test likes.\nCREATE FUNCTION task_squares(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$\nBEGIN\n    WHILE lo > payload[1]::bigint AND NOT EXISTS (SELECT FROM public.gate) LOOP\n        PERFORM pg_sleep(0.1);\n    END LOOP;\n    RETURN QUERY SELECT (n * n)::text FROM generate_series(lo, hi) n;\nEND $$;\n	0	(1,1)	{}	{timezone,Etc/UTC,timezone_abbreviations,Default,datestyle,"ISO, MDY",intervalstyle,postgres,lc_monetary,C.UTF-8,lc_numeric,C.UTF-8,lc_time,C.UTF-8,extra_float_digits,1,bytea_output,hex,xmlbinary,base64,xmloption,content,array_nulls,on,backslash_quote,safe_encoding,escape_string_warning,on,transform_null_equals,off,quote_all_identifiers,off,default_text_search_config,pg_catalog.english,gin_fuzzy_search_limit,0,row_security,on,check_function_bodies,on,client_min_messages,notice}	2027-01-04 01:59:23.186457+00
2	1	f20f71eff49d523ecba233e6ba069329dd5bc6eb6fbadd2105eb2d63d54ebffa	CREATE TABLE ledger (id bigint PRIMARY KEY);\nSELECT state_table('ledger');\n\nCREATE FUNCTION cell_edition(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text)\nRETURNS SETOF record LANGUAGE sql AS $$ SELECT 1::bigint, clock_timestamp(), 'second' $$;\n\nCREATE FUNCTION cell_path(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text)\nRETURNS SETOF record LANGUAGE sql AS $$ SELECT 1::bigint, clock_timestamp(), string_agg(c::text, ' ') FROM unnest(walked) $$;\n\n-- The squares of the numbers. Those past payload[1] wait for a row in public.gate,\n-- which keeps a job unfinished for as long as a test likes.\nCREATE FUNCTION task_squares(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$\nBEGIN\n    WHILE lo > payload[1]::bigint AND NOT EXISTS (SELECT FROM public.gate) LOOP\n        PERFORM pg_sleep(0.1);\n    END LOOP;\n    RETURN QUERY SELECT (n * n)::text FROM generate_series(lo, hi) n;\nEND $$;\n	0	(1,1)	{}	{timezone,Etc/UTC,timezone_abbreviations,Default,datestyle,"ISO, MDY",intervalstyle,postgres,lc_monetary,C.UTF-8,lc_numeric,C.UTF-8,lc_time,C.UTF-8,extra_float_digits,1,bytea_output,hex,xmlbinary,base64,xmloption,content,array_nulls,on,backslash_quote,safe_encoding,escape_string_warning,on,transform_null_equals,off,quote_all_identifiers,off,default_text_search_config,pg_catalog.english,gin_fuzzy_search_limit,0,row_security,on,check_function_bodies,on,client_min_messages,notice}	2027-01-04 01:59:23.270565+00
\.


--
-- Data for Name: member; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.member (id, record) FROM stdin;
c7ace67b-cb6a-41b7-864e-13277250564d	{"x": 1, "y": 1, "id": "c7ace67b-cb6a-41b7-864e-13277250564d", "tags": {"os": "linux", "arch": "amd64", "region": "eu"}, "slots": 2, "server": {"id": "30e6047a-29b7-47d2-9b51-5e6fab1112e8", "name": "main", "connstr": "host=127.0.0.1 port=24989", "polygon": "((0.5,0.5),(1.5,0.5),(1.5,1.5),(0.5,1.5))", "fullName": "main", "localConnstr": "host=127.0.0.1 port=24989"}, "address": "127.0.0.1:22311", "counter": "4", "database": "narugn_cell_1_1", "logicHash": "f20f71eff49d523ecba233e6ba069329dd5bc6eb6fbadd2105eb2d63d54ebffa", "databaseId": 16384, "sqlAddress": "127.0.0.1:22322", "httpAddress": "127.0.0.1:19365", "logicVersion": "2"}
\.


--
-- Data for Name: migration; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.migration (number, rollout, at, role, target, ledger, kind, version, previous, file, hash) FROM stdin;
\.


--
-- Data for Name: migration_progress; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.migration_progress (ledger, progress) FROM stdin;
\.


--
-- Data for Name: migration_state; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.migration_state (only_row, state) FROM stdin;
\.


--
-- Data for Name: outbox; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.outbox (id, once, channel, payload) FROM stdin;
\.


--
-- Data for Name: rollout; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.rollout (id, at, role, kind, target, state, revision, details) FROM stdin;
\.


--
-- Data for Name: rollout_folder; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.rollout_folder (hash, folder) FROM stdin;
\.


--
-- Data for Name: schema_migrations; Type: TABLE DATA; Schema: narugn; Owner: postgres
--

COPY narugn.schema_migrations (version, api, objects) FROM stdin;
13	8383d4727fede816936bf00768bbacc372da707498658e4daa1caebeac364712 16387 16385 13	{"table narugn.schema_migrations","function narugn.dblink_connect(pg_catalog.text,pg_catalog.text)","function narugn.dblink_disconnect(pg_catalog.text)","function narugn.dblink_send_query(pg_catalog.text,pg_catalog.text)","function narugn.dblink_get_result(pg_catalog.text)","function narugn.dblink_is_busy(pg_catalog.text)","function narugn.dblink_error_message(pg_catalog.text)","function narugn.dblink_get_connections()","function narugn.dblink_fdw_validator(pg_catalog.text[],pg_catalog.oid)","type narugn.cds","type narugn.cdt","table narugn.cell","table narugn.member","table narugn.door","table narugn.logic_version","table narugn.logic_inventory","table narugn.logic_holding","table narugn.logic_retired","table narugn.logic_mark","table narugn.job","table narugn.job_item","table narugn.job_result","table narugn.job_batch","sequence narugn.outbox_id_seq","table narugn.outbox","table narugn.job_retention","table narugn.change","table narugn.change_decision","table narugn.change_epoch","table narugn.change_verdict","table narugn.change_note","table narugn.change_hook","table narugn.claim","table narugn.migration","table narugn.migration_progress","table narugn.migration_state","table narugn.rollout","table narugn.rollout_folder","view narugn._proof","type narugn._connection","type narugn._submission","table narugn.job_forgotten","function narugn.here()","function narugn._close_link(pg_catalog.text,pg_catalog.text,pg_catalog.text,pg_catalog.json,pg_catalog.text)","function narugn._raise_about(pg_catalog.json)","function narugn._in_restore()","function narugn._forwarded()","function narugn._chosen_timeouts()","function narugn._raise(pg_catalog.text,pg_catalog.json)","function narugn._retype(pg_catalog.text[],pg_catalog.text[],pg_catalog.text,pg_catalog.text)","function narugn._recall(pg_catalog.text[])","function narugn._ask(pg_catalog.text,pg_catalog.json)","function narugn._wake(pg_catalog.text)","function narugn.execute_sync(pg_catalog.text,pg_catalog.text[])","function narugn.execute_sync_abs(pg_catalog.text,pg_catalog.text[])","function narugn.execute_on(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.query(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.query_json(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.query_columns(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.exec(pg_catalog.text,pg_catalog.text,pg_catalog.text[],boolean,integer)","function narugn.exec_json(pg_catalog.text,pg_catalog.text,pg_catalog.text[],boolean,integer)","function narugn._dry_run(pg_catalog.text,pg_catalog.text,pg_catalog.text[],boolean)","procedure narugn._require_valid_index(pg_catalog.text,pg_catalog.text)","function narugn.last_call()","function narugn._configure(pg_catalog.text,pg_catalog.json)","function narugn.configure_cell(pg_catalog.text,pg_catalog.text,pg_catalog.polygon,pg_catalog.text,pg_catalog.text,narugn.cds)","function narugn.configure_cell(narugn.cds,pg_catalog.text,narugn.cds)","function narugn.api_connect(pg_catalog.text)","function narugn.remove_cell(narugn.cds)","function narugn.set_polygon(pg_catalog.polygon)","function narugn.set_tag(pg_catalog.text,pg_catalog.text)","view narugn.cells","function narugn._dblink_options(boolean)","function narugn._user_of(pg_catalog.name)","function narugn._is_admin()","function narugn._name_connection(narugn._connection,pg_catalog.text)","function narugn._open_connection(narugn._connection)","aggregate narugn._connect(pg_catalog.text)","function narugn._open_link(pg_catalog.text)","function narugn._create_login(pg_catalog.name,pg_catalog.name)","function narugn._job_require(boolean,pg_catalog.text,pg_catalog.text,pg_catalog.text)","function narugn._job_problem(narugn.job,pg_catalog.text[])","function narugn._job_ids(pg_catalog.text,bigint)","function narugn._job_sign(narugn._submission,narugn.job,pg_catalog.text[])","function narugn._job_store(narugn._submission)","aggregate narugn._job_add(narugn.job,pg_catalog.text[])","function narugn._job_submit(pg_catalog.text,pg_catalog.text,bigint,bigint,bigint,pg_catalog.text[],pg_catalog.text[],pg_catalog.text,integer,integer,integer,interval,interval)","view narugn._job_functions","function narugn.job_submit(pg_catalog.text,bigint,bigint,bigint,pg_catalog.text[],pg_catalog.text,integer,integer,integer,interval)","function narugn.job_map(pg_catalog.text,pg_catalog.text[],pg_catalog.text[],pg_catalog.text,integer,integer,integer,interval)","function narugn.job_submit_many(pg_catalog.text,pg_catalog.text[],pg_catalog.text[],pg_catalog.text,integer,interval)","function narugn.job_each(pg_catalog.text,pg_catalog.text[],pg_catalog.text,integer,interval)","view narugn._job_batch_user","view narugn._job_status","view narugn.jobs","function narugn.job_status(pg_catalog.uuid)","view narugn._job_uncommitted","function narugn._job_require_committed(pg_catalog.uuid[])","function narugn._job_request(pg_catalog.uuid,bigint,bigint)","function narugn.job_results(pg_catalog.uuid,bigint,bigint)","function narugn.job_segments(pg_catalog.uuid,bigint,bigint)","function narugn.job_wait(pg_catalog.uuid)","function narugn.job_cancel(pg_catalog.uuid)","function narugn.job_retry(pg_catalog.uuid)","function narugn.job_delete(pg_catalog.uuid)","function narugn.job_delete(pg_catalog.uuid[])","function narugn.job_retention()","function narugn._job_keep(interval)","function narugn.set_job_retention(interval)","function narugn.set_job_retention(pg_catalog.text)","function narugn._mark_state(pg_catalog.regclass,pg_catalog.\\"char\\"[],pg_catalog.text,pg_catalog.text)","function narugn.state_table(pg_catalog.regclass,pg_catalog.text)","function narugn.state_sequence(pg_catalog.regclass)","function narugn._refuse_late_write()","function narugn._refuse_altering_state(pg_catalog.text)","function narugn._guard_state()","function narugn._dumps()","function narugn._yield_to_dumps()","function narugn._yield_to_dumps_at_commit()","view narugn._logic_changed_during_dump","function narugn.logic_plan(pg_catalog.text)","function narugn.logic_deploy(pg_catalog.text)","function narugn.logic_rollback(bigint)","view narugn.logic_history","view narugn.logic_state","function narugn.drop_set_aside(pg_catalog.text)","function narugn._post(pg_catalog.text,pg_catalog.text)","function narugn.notify_all(pg_catalog.text,pg_catalog.text)","function narugn.grid_query(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.grid_query_json(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","function narugn.grid_query_columns(pg_catalog.text,pg_catalog.text,pg_catalog.text[])","aggregate narugn._float_state(double precision)","aggregate narugn._float_states(double precision[])","aggregate narugn._pair_state(double precision,double precision)","aggregate narugn._pair_states(double precision[])","function narugn._type_definition(pg_catalog.oid,pg_catalog.text)","function narugn.cell_stats()","function narugn._change_id()","function narugn._begin_step(pg_catalog.text)","function narugn._end_change(pg_catalog.text,pg_catalog.json)","function narugn._verdict_lock(pg_catalog.uuid)","function narugn._commit_change()","function narugn._may_notify()","function narugn.unfinished_changes(pg_catalog.text)","function narugn.finish_change(pg_catalog.text)","function narugn.abandon_change(pg_catalog.text)","function narugn._record_change(pg_catalog.uuid,pg_catalog.text,timestamp with time zone,pg_catalog.text,pg_catalog.text,pg_catalog.text,pg_catalog.text)","function narugn._change_records(bigint)","function narugn.latest_changes(bigint)","view narugn.changes"}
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
-- Name: change_decision change_decision_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.change_decision
    ADD CONSTRAINT change_decision_pkey PRIMARY KEY (id);


--
-- Name: change_epoch change_epoch_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.change_epoch
    ADD CONSTRAINT change_epoch_pkey PRIMARY KEY (only_row);


--
-- Name: change_hook change_hook_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.change_hook
    ADD CONSTRAINT change_hook_pkey PRIMARY KEY (id);


--
-- Name: change_note change_note_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.change_note
    ADD CONSTRAINT change_note_pkey PRIMARY KEY (id);


--
-- Name: change change_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.change
    ADD CONSTRAINT change_pkey PRIMARY KEY (id);


--
-- Name: change_verdict change_verdict_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.change_verdict
    ADD CONSTRAINT change_verdict_pkey PRIMARY KEY (id);


--
-- Name: claim claim_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.claim
    ADD CONSTRAINT claim_pkey PRIMARY KEY (only_row);


--
-- Name: door door_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.door
    ADD CONSTRAINT door_pkey PRIMARY KEY (only_row);


--
-- Name: job_batch job_batch_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.job_batch
    ADD CONSTRAINT job_batch_pkey PRIMARY KEY (job, admin, batch, role);


--
-- Name: job_forgotten job_forgotten_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.job_forgotten
    ADD CONSTRAINT job_forgotten_pkey PRIMARY KEY (job);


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
-- Name: job_retention job_retention_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.job_retention
    ADD CONSTRAINT job_retention_pkey PRIMARY KEY (only_row);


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
-- Name: migration migration_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.migration
    ADD CONSTRAINT migration_pkey PRIMARY KEY (number);


--
-- Name: migration_progress migration_progress_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.migration_progress
    ADD CONSTRAINT migration_progress_pkey PRIMARY KEY (ledger);


--
-- Name: migration_state migration_state_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.migration_state
    ADD CONSTRAINT migration_state_pkey PRIMARY KEY (only_row);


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
-- Name: rollout_folder rollout_folder_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.rollout_folder
    ADD CONSTRAINT rollout_folder_pkey PRIMARY KEY (hash);


--
-- Name: rollout rollout_pkey; Type: CONSTRAINT; Schema: narugn; Owner: postgres
--

ALTER TABLE ONLY narugn.rollout
    ADD CONSTRAINT rollout_pkey PRIMARY KEY (id);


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

CREATE INDEX job_active ON narugn.job USING btree (queued_in, submitted_at) WHERE (state = ANY (ARRAY['waiting'::text, 'running'::text]));


--
-- Name: job_ended; Type: INDEX; Schema: narugn; Owner: postgres
--

CREATE INDEX job_ended ON narugn.job USING btree (ended_at) WHERE (ended_at IS NOT NULL);


--
-- Name: change_hook commit_change; Type: TRIGGER; Schema: narugn; Owner: postgres
--

CREATE CONSTRAINT TRIGGER commit_change AFTER INSERT ON narugn.change_hook DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN ((new.round IS NOT NULL)) EXECUTE FUNCTION narugn._commit_change();

ALTER TABLE narugn.change_hook ENABLE ALWAYS TRIGGER commit_change;


--
-- Name: logic_inventory yield_to_dumps; Type: TRIGGER; Schema: narugn; Owner: postgres
--

CREATE CONSTRAINT TRIGGER yield_to_dumps AFTER UPDATE OF only_row ON narugn.logic_inventory DEFERRABLE INITIALLY IMMEDIATE FOR EACH ROW EXECUTE FUNCTION narugn._yield_to_dumps_at_commit();

ALTER TABLE narugn.logic_inventory ENABLE ALWAYS TRIGGER yield_to_dumps;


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
-- Name: TABLE job; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn.job TO narugn_admin;


--
-- Name: FUNCTION _begin_step(link text); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._begin_step(link text) FROM PUBLIC;
GRANT ALL ON FUNCTION narugn._begin_step(link text) TO narugn_user;
GRANT ALL ON FUNCTION narugn._begin_step(link text) TO narugn_admin;


--
-- Name: FUNCTION _commit_change(); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._commit_change() FROM PUBLIC;


--
-- Name: FUNCTION _create_login(login name, acting name); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._create_login(login name, acting name) FROM PUBLIC;


--
-- Name: FUNCTION _job_sign(state narugn._submission, job narugn.job, items text[]); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._job_sign(state narugn._submission, job narugn.job, items text[]) FROM PUBLIC;


--
-- Name: FUNCTION _job_store(signed narugn._submission); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._job_store(signed narugn._submission) FROM PUBLIC;


--
-- Name: FUNCTION _name_connection(state narugn._connection, link text); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._name_connection(state narugn._connection, link text) FROM PUBLIC;


--
-- Name: FUNCTION _open_connection(asked narugn._connection); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._open_connection(asked narugn._connection) FROM PUBLIC;


--
-- Name: FUNCTION _post(channel text, payload text); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn._post(channel text, payload text) FROM PUBLIC;
GRANT ALL ON FUNCTION narugn._post(channel text, payload text) TO narugn_admin;
GRANT ALL ON FUNCTION narugn._post(channel text, payload text) TO narugn_user;


--
-- Name: FUNCTION dblink_connect(text, text); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn.dblink_connect(text, text) FROM PUBLIC;


--
-- Name: FUNCTION dblink_disconnect(text); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn.dblink_disconnect(text) FROM PUBLIC;
GRANT ALL ON FUNCTION narugn.dblink_disconnect(text) TO narugn_user;


--
-- Name: FUNCTION dblink_fdw_validator(text[], oid); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn.dblink_fdw_validator(text[], oid) FROM PUBLIC;


--
-- Name: FUNCTION dblink_get_result(text); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn.dblink_get_result(text) FROM PUBLIC;
GRANT ALL ON FUNCTION narugn.dblink_get_result(text) TO narugn_user;


--
-- Name: FUNCTION dblink_send_query(text, text); Type: ACL; Schema: narugn; Owner: postgres
--

REVOKE ALL ON FUNCTION narugn.dblink_send_query(text, text) FROM PUBLIC;
GRANT ALL ON FUNCTION narugn.dblink_send_query(text, text) TO narugn_user;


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
-- Name: TABLE _job_uncommitted; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn._job_uncommitted TO narugn_admin;
GRANT SELECT ON TABLE narugn._job_uncommitted TO narugn_user;


--
-- Name: TABLE cell; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn.cell TO narugn_admin;


--
-- Name: TABLE cells; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn.cells TO narugn_user;


--
-- Name: TABLE changes; Type: ACL; Schema: narugn; Owner: postgres
--

GRANT SELECT ON TABLE narugn.changes TO narugn_user;
GRANT SELECT ON TABLE narugn.changes TO narugn_admin;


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

\unrestrict bbX0DtVjuxGXzo6Et7Q5txaUMohsVbnorPdVSCmvll7819oxdlJr0A1BFPUnKV7

