-- The grid as one database.

{{$args := `json_build_object('sql', sql, 'target', target, 'params', params,
    'joins', current_setting('narugn.joins', true), 'gather_limit', current_setting('narugn.gather_limit', true))`}}

CREATE OR REPLACE FUNCTION narugn.grid_query(sql text, target text DEFAULT NULL, params text[] DEFAULT '{}')
RETURNS SETOF record
LANGUAGE plpgsql AS $body${{template "records" ask "grid_query" $args ""}}$body$;
COMMENT ON FUNCTION narugn.grid_query(text, text, text[]) IS 'Runs a query on the cells as one database, and gives one answer';

CREATE OR REPLACE FUNCTION narugn.grid_query_json(sql text, target text DEFAULT NULL, params text[] DEFAULT '{}')
RETURNS TABLE (data jsonb)
LANGUAGE plpgsql AS $body${{template "rows" ask "grid_query_json" $args "data jsonb"}}$body$;
COMMENT ON FUNCTION narugn.grid_query_json(text, text, text[]) IS 'As grid_query, with each row as JSON, so it needs no column list';

CREATE OR REPLACE FUNCTION narugn.grid_query_columns(sql text, target text DEFAULT NULL, params text[] DEFAULT '{}')
RETURNS TABLE ("position" integer, name text, type text)
LANGUAGE plpgsql AS $body${{template "rows" ask "grid_query_columns" $args "n integer, name text, type text"}}$body$;
COMMENT ON FUNCTION narugn.grid_query_columns(text, text, text[]) IS 'The columns that grid_query would return, without running it';

-- PostgreSQL's own running state for the variance of floats, and for regressions: first of a cell's rows, and then of all cells' states.
CREATE OR REPLACE AGGREGATE narugn._float_state(float8)
    (SFUNC = pg_catalog.float8_accum, COMBINEFUNC = pg_catalog.float8_combine, STYPE = float8[], INITCOND = '{0,0,0}', PARALLEL = SAFE);
CREATE OR REPLACE AGGREGATE narugn._float_states(float8[]) (SFUNC = pg_catalog.float8_combine, STYPE = float8[], INITCOND = '{0,0,0}');
CREATE OR REPLACE AGGREGATE narugn._pair_state(float8, float8)
    (SFUNC = pg_catalog.float8_regr_accum, COMBINEFUNC = pg_catalog.float8_regr_combine, STYPE = float8[], INITCOND = '{0,0,0,0,0,0}', PARALLEL = SAFE);
CREATE OR REPLACE AGGREGATE narugn._pair_states(float8[]) (SFUNC = pg_catalog.float8_regr_combine, STYPE = float8[], INITCOND = '{0,0,0,0,0,0}');

-- All that decides how a type's values are read and sorted, as text that is the same in two databases if that is.
CREATE OR REPLACE FUNCTION narugn._type_definition(type_id oid, collation_name text) RETURNS text
LANGUAGE plpgsql STABLE AS $body$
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
$body$;

GRANT EXECUTE ON FUNCTION narugn._float_state, narugn._float_states, narugn._pair_state, narugn._pair_states, narugn._type_definition TO PUBLIC;
