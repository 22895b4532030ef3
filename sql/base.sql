-- What the other topics build on. Names that begin with an underscore are not for users.

CREATE OR REPLACE FUNCTION narugn.here() RETURNS narugn.cds
LANGUAGE sql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $body$ SELECT ROW(x, y)::narugn.cds FROM narugn.cell $body$;
COMMENT ON FUNCTION narugn.here() IS 'This cell''s coordinates';

DROP FUNCTION IF EXISTS narugn._open_door(text), narugn._close_door(text, text, text, boolean);

-- Hangs up. Given the error that caused it, and the fault that the process sent if it sent one, it may raise a truer error.
CREATE OR REPLACE FUNCTION narugn._close_link(link text, code text DEFAULT NULL, message text DEFAULT NULL,
                                              fault json DEFAULT NULL, committing text DEFAULT NULL) RETURNS text
LANGUAGE plpgsql AS $body$
DECLARE
    broken boolean;
BEGIN
    IF link = ANY ({{dblink}}.dblink_get_connections()) THEN
        broken := code = '08006'; -- dblink's code for a broken connection
        PERFORM {{dblink}}.dblink_disconnect(link);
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
$body$;

CREATE OR REPLACE FUNCTION narugn._raise_about(fault json) RETURNS void
LANGUAGE plpgsql AS $body$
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
$body$;

-- A dump ends by refreshing its materialized views, before any process can serve the database. A call there
-- gives no rows, so that the restore goes on. The settings are those with which each dump begins.
CREATE OR REPLACE FUNCTION narugn._in_restore() RETURNS boolean
LANGUAGE plpgsql AS $body$
BEGIN
    IF current_setting('check_function_bodies') = 'on' OR current_setting('client_min_messages') <> 'warning'
       OR current_query() !~ '(?n)^REFRESH MATERIALIZED VIEW ' THEN
        RETURN false;
    END IF;
    RAISE WARNING USING MESSAGE = 'a materialized view that calls the grid is restored without the grid''s rows',
        HINT = 'Once the database is served, run: ' || substring(current_query(), '(?n)^REFRESH MATERIALIZED VIEW .*');
    RETURN true;
END
$body$;

-- The settings that narugn.forward lists, less the custom ones that this session has never had. Any other must exist.
CREATE OR REPLACE FUNCTION narugn._forwarded() RETURNS json
LANGUAGE plpgsql STABLE AS $body$
BEGIN
    RETURN (SELECT json_strip_nulls(json_object_agg(name, current_setting(name, name !~ '^[[:word:]]+$')))
              FROM regexp_split_to_table(current_setting('narugn.forward'), '[[:space:],]+') AS name
             WHERE name <> '');
END
$body$;

-- The timeouts that this session, its role or its database has set, even if only to 0.
CREATE OR REPLACE FUNCTION narugn._chosen_timeouts() RETURNS text
LANGUAGE plpgsql STABLE AS $body$
BEGIN
    RETURN (SELECT coalesce(string_agg(name, ','), 'none') FROM pg_catalog.pg_settings
             WHERE name IN ({{timeouts}}) AND source IN ('session', 'client', 'user', 'database user', 'database'));
END
$body$;

CREATE OR REPLACE FUNCTION narugn._raise(level text, notice json) RETURNS void
LANGUAGE plpgsql AS $body$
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
$body$;

-- Reads PostgreSQL's objection to a column list. Where a column's type is all that differs, it
-- returns the list with the type that the caller asked for; otherwise it explains the mismatch.
CREATE OR REPLACE FUNCTION narugn._retype(wanted text[], given text[], objection text, cell text) RETURNS text[]
LANGUAGE plpgsql AS $body$
DECLARE
    parts text[] := regexp_match(objection, 'expected type (.+) in column (?:".*" [(]position )?([0-9]+)[)]?[.]$');
    fitted text := '_' || parts[2] || ' ' || parts[1];
    has_cell boolean := given[1] = 'c narugn.cds';
    setting constant text := {{template "remembered" "given"}};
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
$body$;

-- Guesses the column list that the caller wants from what _retype has learnt, since each objection costs as much as a whole
-- call to one cell. A wrong guess is objected to in its turn. The session can write the setting, so only numbers are taken from it.
CREATE OR REPLACE FUNCTION narugn._recall(given text[]) RETURNS text[]
LANGUAGE plpgsql AS $body$
DECLARE
    remembered oid[];
    type_name text;
BEGIN
    remembered := current_setting({{template "remembered" "given"}})::oid[];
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
$body$;

-- A request whose answer is small, as JSON rows.
CREATE OR REPLACE FUNCTION narugn._ask(op text, args json) RETURNS SETOF json
LANGUAGE plpgsql AS $body${{template "rows" ask "' || op || '" "args" "answer json"}}$body$;

-- Has the process look for work of some kind when this transaction has ended. One that is not running
-- looks when it starts, and goes on looking for as long as any transaction holds this lock.
CREATE OR REPLACE FUNCTION narugn._wake(topic text) RETURNS void
LANGUAGE plpgsql AS $body$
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
$body$;
