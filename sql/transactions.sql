-- Transactions: how the caller's own transaction decides its change, and what an admin can do about one that is stuck.

-- An id begins with its time.
CREATE OR REPLACE FUNCTION narugn._change_id() RETURNS text
LANGUAGE sql AS $body$
    SELECT lpad(to_hex((extract(epoch FROM clock_timestamp()) * 1000)::bigint), 12, '0') || left(encode(sha256(uuid_send(gen_random_uuid())), 'hex'), 20)
$body$;

-- Marks a step in the caller's transaction. The row's transaction id tells the process whether a savepoint has
-- undone the step, and the first row's trigger tells it of the commit.
CREATE OR REPLACE FUNCTION narugn._begin_step(link text) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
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
$body$;

CREATE OR REPLACE FUNCTION narugn._end_change(link text, args json) RETURNS SETOF json
LANGUAGE plpgsql AS $body${{template "rows" (ask "commit" "args" "answer json").Through "link"}}$body$;

CREATE OR REPLACE FUNCTION narugn._verdict_lock(change uuid) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $body$ SELECT pg_catalog.uuid_hash_extended(change, 0) $body$;

-- Commits the change as the last thing that the caller's transaction does.
CREATE OR REPLACE FUNCTION narugn._commit_change() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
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
$body$;

DO $body$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'narugn.change_hook'::regclass AND tgname = 'commit_change') THEN
        CREATE CONSTRAINT TRIGGER commit_change AFTER INSERT ON narugn.change_hook DEFERRABLE INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.round IS NOT NULL) EXECUTE FUNCTION narugn._commit_change();
        -- Also under session_replication_role = replica.
        ALTER TABLE narugn.change_hook ENABLE ALWAYS TRIGGER commit_change;
    END IF;
END
$body$;

-- Whether the tables that this transaction has written have a trigger that notifies, or it has a temporary table.
CREATE OR REPLACE FUNCTION narugn._may_notify() RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $body$
    SELECT EXISTS (SELECT FROM pg_locks JOIN pg_class c ON c.oid = relation
                    WHERE pid = pg_backend_pid() AND (c.relpersistence = 't' OR mode = 'RowExclusiveLock' AND EXISTS (
                          SELECT FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = c.oid AND prosrc ~* 'notif|broadcast')))
$body$;

CREATE OR REPLACE FUNCTION narugn.unfinished_changes(id text DEFAULT NULL)
RETURNS TABLE (change text, at timestamptz, role text, kind text, sql text, target text, state text, waiting_for narugn.cds[], needs_admin boolean, reason text)
LANGUAGE sql AS $body$
    SELECT r.id, r.at, r.role, r.kind, r.sql, r.target, r.state, r.waiting_for::narugn.cds[], r.needs_admin, r.reason
      FROM narugn._ask('unfinished_changes', pg_catalog.json_build_object('change', $1)) AS answer,
           pg_catalog.json_to_record(answer) AS r(id text, at timestamptz, role text, kind text, sql text, target text, state text,
                                                  waiting_for text[], needs_admin boolean, reason text)
$body$;
COMMENT ON FUNCTION narugn.unfinished_changes(text) IS 'The changes that some cell has not finished, and why; or what became of one change';

CREATE OR REPLACE FUNCTION narugn.finish_change(id text) RETURNS TABLE (c narugn.cds, state text)
LANGUAGE plpgsql AS $body${{template "rows" ask "settle_change" "json_build_object('change', id, 'finish', true)" "c narugn.cds, state text"}}$body$;
COMMENT ON FUNCTION narugn.finish_change(text) IS 'Commits a change on the cells that wait for an admin, running it again if need be';

CREATE OR REPLACE FUNCTION narugn.abandon_change(id text) RETURNS TABLE (c narugn.cds, state text)
LANGUAGE plpgsql AS $body${{template "rows" ask "settle_change" "json_build_object('change', id, 'finish', false)" "c narugn.cds, state text"}}$body$;
COMMENT ON FUNCTION narugn.abandon_change(text) IS 'Leaves the cells that wait for an admin without a change, for good';

REVOKE ALL ON narugn.change, narugn.change_decision, narugn.change_epoch, narugn.change_verdict, narugn.change_note, narugn.change_hook
    FROM PUBLIC, narugn_user;
REVOKE ALL ON FUNCTION narugn._begin_step(text), narugn._commit_change() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION narugn._begin_step(text) TO narugn_user, narugn_admin;

-- Runs last in a write's transaction on each cell. It returns the oldest transaction whose rows the write may not have seen.
-- Only the process can call it: no user's statement begins with a semicolon, and a user's login can sign only for its own user.
CREATE OR REPLACE FUNCTION narugn._record_change(id uuid, coordinator text, at timestamptz, role text, kind text, target text, sql text) RETURNS xid8
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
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
$body$;
GRANT EXECUTE ON FUNCTION narugn._record_change TO PUBLIC;

CREATE OR REPLACE FUNCTION narugn._change_records(newest bigint)
RETURNS TABLE (c narugn.cds, id text, at timestamptz, role text, kind text, sql text, target text, state text)
LANGUAGE plpgsql AS $body${{template "rows" ask "change_records" "to_json(newest)"
    "c narugn.cds, id text, at timestamptz, role text, kind text, sql text, target text, state text"}}$body$;

CREATE OR REPLACE FUNCTION narugn.latest_changes(n bigint)
RETURNS TABLE (id text, at timestamptz, role text, kind text, sql text, target text, state text, waiting_for narugn.cds[], ran_on narugn.cds[])
LANGUAGE sql AS $body$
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
$body$;
COMMENT ON FUNCTION narugn.latest_changes IS 'The newest n rows of the view changes, without reading the others';

CREATE OR REPLACE VIEW narugn.changes AS SELECT * FROM narugn.latest_changes(NULL);
COMMENT ON VIEW narugn.changes IS 'Every write made through Narugn, from the cells that answer; a user sees only their own';
GRANT SELECT ON narugn.changes TO narugn_user, narugn_admin;
