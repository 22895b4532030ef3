-- Calls: run something on many cells and return the union of their rows.

CREATE OR REPLACE FUNCTION narugn.execute_sync(cell_function text, VARIADIC payload text[] DEFAULT '{}')
RETURNS TABLE (c narugn.cds, z bigint, dt interval, output text)
LANGUAGE plpgsql AS $body${{template "rows" (ask "execute"
    "json_build_object('function', cell_function, 'payload', payload::text)"
    "c narugn.cds, z bigint, dt interval, output text").StepIf "current_setting('narugn.change', true) <> ''"}}$body$;
COMMENT ON FUNCTION narugn.execute_sync(text, text[]) IS 'Runs a cell function on every cell';

CREATE OR REPLACE FUNCTION narugn.execute_sync_abs(cell_function text, VARIADIC payload text[] DEFAULT '{}')
RETURNS TABLE (c narugn.cds, z bigint, t timestamptz, output text)
LANGUAGE plpgsql AS $body${{template "rows" (ask "execute"
    "json_build_object('function', cell_function, 'payload', payload::text, 'absolute', true)"
    "c narugn.cds, z bigint, t timestamptz, output text").StepIf "current_setting('narugn.change', true) <> ''"}}$body$;
COMMENT ON FUNCTION narugn.execute_sync_abs(text, text[]) IS 'As execute_sync, with the time at which each row was made';

CREATE OR REPLACE FUNCTION narugn.execute_on(target text, cell_function text, VARIADIC payload text[] DEFAULT '{}')
RETURNS TABLE (c narugn.cds, z bigint, dt interval, output text)
LANGUAGE plpgsql AS $body${{template "rows" (ask "execute"
    "json_build_object('function', cell_function, 'payload', payload::text, 'target', target)"
    "c narugn.cds, z bigint, dt interval, output text").StepIf "current_setting('narugn.change', true) <> ''"}}$body$;
COMMENT ON FUNCTION narugn.execute_on(text, text, text[]) IS 'As execute_sync, on the target''s cells';

CREATE OR REPLACE FUNCTION narugn.query(sql text, target text DEFAULT NULL, params text[] DEFAULT '{}')
RETURNS SETOF record
LANGUAGE plpgsql AS $body${{template "records" ask "query"
    "json_build_object('sql', sql, 'target', target, 'params', params)" ""}}$body$;
COMMENT ON FUNCTION narugn.query(text, text, text[]) IS 'Runs a read-only statement on every cell; the column list starts with c cds';

CREATE OR REPLACE FUNCTION narugn.query_json(sql text, target text DEFAULT NULL, params text[] DEFAULT '{}')
RETURNS TABLE (c narugn.cds, data jsonb)
LANGUAGE plpgsql AS $body${{template "rows" ask "query_json"
    "json_build_object('sql', sql, 'target', target, 'params', params)"
    "c narugn.cds, data jsonb"}}$body$;
COMMENT ON FUNCTION narugn.query_json(text, text, text[]) IS 'As query, with each row as JSON, so it needs no column list';

CREATE OR REPLACE FUNCTION narugn.query_columns(sql text, target text DEFAULT NULL, params text[] DEFAULT '{}')
RETURNS TABLE ("position" integer, name text, type text)
LANGUAGE plpgsql AS $body${{template "rows" ask "query_columns"
    "json_build_object('sql', sql, 'target', target, 'params', params)"
    "n integer, name text, type text"}}$body$;
COMMENT ON FUNCTION narugn.query_columns(text, text, text[]) IS 'The columns that query would return after c, without running it';

CREATE OR REPLACE FUNCTION narugn.exec(sql text, target text DEFAULT NULL, params text[] DEFAULT '{}',
                                       atomic boolean DEFAULT true, parallel int DEFAULT NULL)
RETURNS TABLE (c narugn.cds, rows bigint)
LANGUAGE plpgsql AS $body${{template "rows" (ask "exec"
    "json_build_object('sql', sql, 'target', target, 'params', params, 'atomic', exec.atomic, 'parallel', exec.parallel)"
    "c narugn.cds, n bigint").StepIf "exec.atomic IS NOT false"}}$body$;
COMMENT ON FUNCTION narugn.exec(text, text, text[], boolean, int) IS 'Runs writes or DDL on every cell, as part of this transaction';

CREATE OR REPLACE FUNCTION narugn.exec_json(sql text, target text DEFAULT NULL, params text[] DEFAULT '{}',
                                            atomic boolean DEFAULT true, parallel int DEFAULT NULL)
RETURNS TABLE (c narugn.cds, data jsonb)
LANGUAGE plpgsql AS $body${{template "rows" (ask "exec"
    "json_build_object('sql', sql, 'target', target, 'params', params, 'atomic', exec_json.atomic, 'parallel', exec_json.parallel, 'json', true)"
    "c narugn.cds, data jsonb").StepIf "exec_json.atomic IS NOT false"}}$body$;
COMMENT ON FUNCTION narugn.exec_json(text, text, text[], boolean, int) IS 'As exec, and returns the rows of RETURNING as JSON';

-- For "narugn exec --dry-run". The answer is each cell's count of rows written, or with as_json each returned row.
CREATE OR REPLACE FUNCTION narugn._dry_run(sql text, target text, params text[], as_json boolean)
RETURNS TABLE (c narugn.cds, answer jsonb)
LANGUAGE plpgsql AS $body${{template "rows" ask "exec"
    "json_build_object('sql', sql, 'target', target, 'params', params, 'json', as_json, 'dry_run', true)"
    "c narugn.cds, data jsonb"}}$body$;

-- Runs on a cell after CREATE INDEX, whose IF NOT EXISTS is content with an index that a failed build has left.
CREATE OR REPLACE PROCEDURE narugn._require_valid_index(index_name text, table_name text)
LANGUAGE plpgsql AS $body$
DECLARE
    invalid regclass := (SELECT indexrelid FROM pg_catalog.pg_index JOIN pg_catalog.pg_class ON oid = indexrelid
                          WHERE NOT indisvalid AND relkind = 'i' AND indrelid = to_regclass(table_name) AND relname = (parse_ident(index_name))[1]::name);
BEGIN
    IF invalid IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('index %s exists, but is invalid', invalid),
            HINT = format('Unless it is still being built, a failed build has left it. Mend it with REINDEX INDEX CONCURRENTLY %s, or drop it.', invalid);
    END IF;
END
$body$;

CREATE OR REPLACE FUNCTION narugn.last_call()
RETURNS TABLE (c narugn.cds, outcome text, rows bigint, took interval, "sqlstate" text, message text)
LANGUAGE plpgsql AS $body${{template "rows" ask "last_call" "NULL::json"
    "c narugn.cds, outcome text, n bigint, took interval, code text, message text"}}$body$;
COMMENT ON FUNCTION narugn.last_call() IS 'What became of this session''s last call on each cell';
