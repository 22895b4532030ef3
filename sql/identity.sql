-- Who calls, and how the process comes to believe it with no secret to go by.

-- The user that a role stands for. Work on a cell can fall back to its login, and runs as a stand-in where the user's role does not exist.
CREATE OR REPLACE FUNCTION narugn._user_of(acting name) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $body$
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
$body$;

-- Whether the current role is an admin. It refuses one that is not even a user.
CREATE OR REPLACE FUNCTION narugn._is_admin() RETURNS boolean
LANGUAGE plpgsql STABLE AS $body$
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
$body$;

-- A SECURITY DEFINER function cannot see who has called it, and must not take the caller's word. An aggregate can: its transition
-- function runs as the caller, and its final function as the owner. PostgreSQL checks the right to run those two against the
-- aggregate's owner, so a caller has no way to the second but through the first.
CREATE OR REPLACE FUNCTION narugn._name_connection(state narugn._connection, link text) RETURNS narugn._connection
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    RETURN ROW(link, narugn._user_of(current_user), narugn._is_admin())::narugn._connection;
END
$body$;

-- Logs in to the process with a ticket: who calls, and a random number. While it does, the backend holds advisory locks on the
-- ticket's hash and a lock that only the owner may take, which the process sees in pg_locks. A caller can take advisory locks too,
-- so the process accepts no others beside them, and the owner's lock is taken last and given up first.
-- The ticket is only ever in plain expressions, whose values no plan and no log shows.
CREATE OR REPLACE FUNCTION narugn._open_connection(asked narugn._connection) RETURNS text
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET exit_on_error = off AS $body$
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
                reason := {{dblink}}.dblink_connect(asked.link, conninfo || ' user=narugn:backend application_name=' || ticket);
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
$body$;

CREATE OR REPLACE AGGREGATE narugn._connect(link text) (SFUNC = narugn._name_connection, STYPE = narugn._connection, FINALFUNC = narugn._open_connection);

-- Connects as the current role. A session that serves many roles in turn keeps connections for only a few.
CREATE OR REPLACE FUNCTION narugn._open_link(link text) RETURNS void
LANGUAGE plpgsql AS $body$
DECLARE
    links constant text[] := coalesce({{dblink}}.dblink_get_connections(), '{}');
    other text;
BEGIN
    FOREACH other IN ARRAY links LOOP
        IF other = link OR cardinality(links) >= 8 AND other ~ '^narugn_(admin|user)_' THEN
            other := narugn._close_link(other);
        END IF;
    END LOOP;
    PERFORM narugn._connect(link);
END
$body$;

-- Makes a login on a service that takes no SCRAM verifier. The password is made here, so that no client's statement holds it.
CREATE OR REPLACE FUNCTION narugn._create_login(login name, acting name) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    password constant text := format('Nn0-%s-%s', gen_random_uuid(), upper(gen_random_uuid()::text));
BEGIN
    EXECUTE format('CREATE ROLE %I LOGIN PASSWORD %L IN ROLE %I', login, password, acting);
    RETURN password;
EXCEPTION WHEN query_canceled OR OTHERS THEN
    -- Raised anew, because the first error's context quotes the statement.
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM;
END
$body$;

REVOKE ALL ON narugn._proof FROM PUBLIC, narugn_user, narugn_admin;
REVOKE ALL ON FUNCTION narugn._name_connection, narugn._open_connection, narugn._create_login FROM PUBLIC, narugn_user, narugn_admin;
GRANT EXECUTE ON FUNCTION narugn._connect TO PUBLIC;
