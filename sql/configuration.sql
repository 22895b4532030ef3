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
