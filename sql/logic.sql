-- Logic and State: what a script calls, how one is loaded, and what a cell can tell of its own Logic.

CREATE OR REPLACE FUNCTION narugn._mark_state(relation regclass, kinds "char"[], noun text, carry text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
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
$body$;

CREATE OR REPLACE FUNCTION narugn.state_table(name regclass, carry text DEFAULT NULL) RETURNS void
LANGUAGE sql AS $body$ SELECT narugn._mark_state(name, '{r,p}', 'table', carry) $body$;
COMMENT ON FUNCTION narugn.state_table(regclass, text) IS 'In a Logic script: keeps a table''s rows from one load to the next';

CREATE OR REPLACE FUNCTION narugn.state_sequence(name regclass) RETURNS void
LANGUAGE sql AS $body$ SELECT narugn._mark_state(name, '{S}', 'sequence', NULL) $body$;
COMMENT ON FUNCTION narugn.state_sequence(regclass) IS 'In a Logic script: keeps a sequence''s position from one load to the next';

-- The trigger of a table whose rows a load has copied. A statement that was bound to the table before the
-- load, through a view or a SQL function, and then waited for its lock, would write where nobody reads.
CREATE OR REPLACE FUNCTION narugn._refuse_late_write() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    RAISE serialization_failure USING
        MESSAGE = format('a load of Logic replaced State table %I while this statement waited for it', TG_TABLE_NAME),
        HINT = 'Run the transaction again.';
END
$body$;

CREATE OR REPLACE FUNCTION narugn._refuse_altering_state(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    RAISE data_exception USING
        MESSAGE = format('the script alters or deletes stored rows of State table %s', name),
        HINT = 'A change to your own table can reach State, as by ON DELETE CASCADE. Make that change with "narugn exec".';
END
$body$;

-- The trigger of stored State while a script that can reach it runs.
CREATE OR REPLACE FUNCTION narugn._guard_state() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    PERFORM narugn._refuse_altering_state(TG_ARGV[0]);
    RETURN NULL;
END
$body$;

-- The backends of pg_dump in this database. Only what every role may see of another's session is used. Under another
-- application_name, a dump shows by its first queries: it holds a snapshot, and has read the roles and the extensions.
CREATE OR REPLACE FUNCTION narugn._dumps() RETURNS SETOF integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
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
$body$;

CREATE OR REPLACE FUNCTION narugn._yield_to_dumps() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    backend integer := (SELECT min(pid) FROM narugn._dumps() AS pid);
BEGIN
    IF backend IS NOT NULL THEN
        RAISE lock_not_available USING
            MESSAGE = format('pg_dump is reading the database (backend %s), and this change would spoil its dump', backend),
            HINT = 'Try again when the dump has ended. A load waits for as long as lock_timeout.';
    END IF;
END
$body$;

-- A load waits for the grid's decision before it commits, so it has the commit itself look for a dump once more.
CREATE OR REPLACE FUNCTION narugn._yield_to_dumps_at_commit() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
BEGIN
    PERFORM narugn._yield_to_dumps();
    RETURN NULL;
END
$body$;
DROP TRIGGER IF EXISTS yield_to_dumps ON narugn.logic_inventory;
CREATE CONSTRAINT TRIGGER yield_to_dumps AFTER UPDATE OF only_row ON narugn.logic_inventory DEFERRABLE
    FOR EACH ROW EXECUTE FUNCTION narugn._yield_to_dumps_at_commit();
ALTER TABLE narugn.logic_inventory ENABLE ALWAYS TRIGGER yield_to_dumps;

-- Made anew by each change that would spoil a dump. A dump whose snapshot is older then fails on it.
CREATE OR REPLACE VIEW narugn._logic_changed_during_dump AS SELECT;

CREATE OR REPLACE FUNCTION narugn.logic_plan(script text)
RETURNS TABLE (change text, kind text, name text, cells narugn.cds[])
LANGUAGE plpgsql AS $body${{template "rows" ask "logic_plan"
    "json_build_object('script', script)"
    "what text, of_kind text, named text, on_cells narugn.cds[]"}}$body$;
COMMENT ON FUNCTION narugn.logic_plan(text) IS 'Tries a script on every cell, rolls it back, and says what it would change';

CREATE OR REPLACE FUNCTION narugn.logic_deploy(script text)
RETURNS TABLE (change text, kind text, name text, cells narugn.cds[])
LANGUAGE plpgsql AS $body${{template "rows" ask "logic_deploy"
    "json_build_object('script', script)"
    "what text, of_kind text, named text, on_cells narugn.cds[]"}}$body$;
COMMENT ON FUNCTION narugn.logic_deploy(text) IS 'Loads a script on every cell, unless they have it already, and says what changed';

CREATE OR REPLACE FUNCTION narugn.logic_rollback(version bigint DEFAULT NULL)
RETURNS TABLE (change text, kind text, name text, cells narugn.cds[])
LANGUAGE plpgsql AS $body${{template "rows" ask "logic_rollback"
    "json_build_object('version', version)"
    "what text, of_kind text, named text, on_cells narugn.cds[]"}}$body$;
COMMENT ON FUNCTION narugn.logic_rollback(bigint) IS 'Loads the script of an earlier version, by default the previous one, as a new version';

CREATE OR REPLACE VIEW narugn.logic_history AS
SELECT number AS version, nullif(parent, 0) AS parent, hash, nullif(restores, 0) AS restores,
       origin::narugn.cds AS origin, loaded_at, script
  FROM narugn.logic_version;
COMMENT ON VIEW narugn.logic_history IS 'The versions of Logic, as this cell knows them';

CREATE OR REPLACE VIEW narugn.logic_state AS
SELECT h.kind, h.name, c.oid::regclass AS relation, h.set_aside_by,
       (SELECT sum(pg_catalog.pg_total_relation_size(part))::bigint
          FROM (SELECT c.oid UNION SELECT relid FROM pg_catalog.pg_partition_tree(c.oid)) AS parts(part)) AS bytes
  FROM narugn.logic_holding AS h
  JOIN pg_catalog.pg_namespace AS n ON n.nspname = h.schema
  JOIN pg_catalog.pg_class AS c ON c.relnamespace = n.oid AND pg_catalog.quote_ident(c.relname) = h.name;
COMMENT ON VIEW narugn.logic_state IS 'This cell''s State; set_aside_by is the version that no longer marked it';

GRANT SELECT ON narugn.logic_history, narugn.logic_state TO narugn_admin;
GRANT USAGE ON SCHEMA narugn_logic TO narugn_admin, narugn_user;

CREATE OR REPLACE FUNCTION narugn.drop_set_aside(name text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $body$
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
$body$;
COMMENT ON FUNCTION narugn.drop_set_aside(text) IS 'Drops a set-aside table or sequence on this cell, for good; false if there is none';
