-- Configuration. The process checks and stores each change at once, outside the caller's transaction.

CREATE OR REPLACE FUNCTION narugn._configure(op text, args json) RETURNS void
LANGUAGE plpgsql AS $body$
BEGIN
    IF current_setting('transaction_read_only')::boolean THEN
        RAISE read_only_sql_transaction USING MESSAGE = format('cannot run %s in a read-only transaction', op),
            HINT = 'To run it on other cells, use exec.';
    END IF;
    PERFORM narugn._ask(op, args);
END
$body$;

CREATE OR REPLACE FUNCTION narugn.configure_cell(short_name text, full_name text, polygon polygon, connstr text,
                                                 local_connstr text, at narugn.cds DEFAULT NULL) RETURNS void
LANGUAGE sql AS $body$
    SELECT narugn._configure('configure_cell', json_build_object('name', short_name, 'full_name', full_name,
        'polygon', polygon::text, 'connstr', connstr, 'local_connstr', local_connstr, 'at', at::text))
$body$;
COMMENT ON FUNCTION narugn.configure_cell(text, text, polygon, text, text, narugn.cds) IS 'Makes this database the first cell of a server';

CREATE OR REPLACE FUNCTION narugn.configure_cell(cell narugn.cds, local_connstr text, at narugn.cds DEFAULT NULL) RETURNS void
LANGUAGE sql AS $body$
    SELECT narugn._configure('configure_cell', json_build_object('like', coalesce(cell::text, ''),
        'local_connstr', local_connstr, 'at', at::text))
$body$;
COMMENT ON FUNCTION narugn.configure_cell(narugn.cds, text, narugn.cds) IS 'Makes this database one more cell of the given cell''s server';

CREATE OR REPLACE FUNCTION narugn.api_connect(address text) RETURNS void
LANGUAGE sql AS $body$ SELECT narugn._configure('api_connect', json_build_object('address', address)) $body$;
COMMENT ON FUNCTION narugn.api_connect(text) IS 'Merges this cluster with that of the cell process at host:port';

CREATE OR REPLACE FUNCTION narugn.remove_cell(c narugn.cds) RETURNS void
LANGUAGE sql AS $body$ SELECT narugn._configure('remove_cell', json_build_object('at', c::text)) $body$;
COMMENT ON FUNCTION narugn.remove_cell(narugn.cds) IS 'Makes the grid forget a cell';

CREATE OR REPLACE FUNCTION narugn.set_polygon(polygon polygon) RETURNS void
LANGUAGE sql AS $body$ SELECT narugn._configure('set_polygon', json_build_object('polygon', polygon::text)) $body$;
COMMENT ON FUNCTION narugn.set_polygon(polygon) IS 'Reshapes this cell''s server';

CREATE OR REPLACE FUNCTION narugn.set_tag(key text, value text) RETURNS void
LANGUAGE sql AS $body$ SELECT narugn._configure('set_tag', json_build_object('key', key, 'value', value)) $body$;
COMMENT ON FUNCTION narugn.set_tag(text, text) IS 'Tags this cell; NULL removes the tag';

CREATE OR REPLACE VIEW narugn.cells AS
SELECT cell.*
  FROM narugn._ask('cells', NULL) AS answer,
       json_to_record(answer) AS cell(
           c narugn.cds, server text, state text, dbname text, address text, connstr text, tags jsonb,
           neighbours narugn.cds[], logic_version bigint, last_seen timestamptz, problem text,
           sql_address text, http_address text, polygon polygon);
COMMENT ON VIEW narugn.cells IS 'Every cell that this cell knows';
GRANT SELECT ON narugn.cells TO narugn_user;

-- Makes the restricted login that runs narugn_user's work on this cell, and undoes whatever that
-- work has set for it. The password is made here so that it is in no statement that could be logged.
CREATE OR REPLACE FUNCTION narugn._prepare_login(new_password boolean, OUT login text, OUT password text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    SELECT 'narugn_login_' || oid INTO login FROM pg_database WHERE datname = current_database();
    IF to_regrole(login) IS NULL THEN
        EXECUTE format('CREATE ROLE %I LOGIN IN ROLE narugn_user', login);
        new_password := true;
    END IF;
    -- From PostgreSQL 16 on, only a role's admin may alter it. On 15 the owner can still make itself one, ready for pg_upgrade.
    IF NOT pg_has_role(login, 'MEMBER WITH ADMIN OPTION') THEN
        DECLARE
            remedy constant text := format('GRANT %I TO %I WITH ADMIN OPTION', login, current_user);
        BEGIN
            EXECUTE remedy;
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('role %I may not manage role %I, which runs the work of narugn_user', current_user, login),
                HINT = format('As a superuser, run: ALTER ROLE %I CREATEROLE; %s;', current_user, remedy);
        END;
    END IF;
    EXECUTE format('ALTER ROLE %I RESET ALL', login);
    EXECUTE format('ALTER ROLE %I IN DATABASE %I RESET ALL', login, current_database());
    IF new_password THEN
        -- A managed service may demand length, and capitals, small letters, digits and signs.
        password := format('Nn0-%s-%s', gen_random_uuid(), upper(gen_random_uuid()::text));
        BEGIN
            EXECUTE format('ALTER ROLE %I PASSWORD %L', login, password);
        EXCEPTION WHEN query_canceled OR OTHERS THEN
            -- Raised anew, because the first error's context quotes the statement.
            RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM;
        END;
    END IF;
END
$body$;
