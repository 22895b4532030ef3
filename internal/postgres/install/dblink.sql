-- The functions of dblink's library that the SQL API calls. The extension itself would give every role the right to
-- open connections from the server, and would keep the application from creating it in a schema of its own choice.
CREATE FUNCTION narugn.dblink_connect(text, text) RETURNS text LANGUAGE c STRICT PARALLEL RESTRICTED AS '$libdir/dblink';
CREATE FUNCTION narugn.dblink_disconnect(text) RETURNS text LANGUAGE c STRICT PARALLEL RESTRICTED AS '$libdir/dblink';
CREATE FUNCTION narugn.dblink_send_query(text, text) RETURNS integer LANGUAGE c STRICT PARALLEL RESTRICTED AS '$libdir/dblink';
CREATE FUNCTION narugn.dblink_get_result(text) RETURNS SETOF record LANGUAGE c STRICT PARALLEL RESTRICTED AS '$libdir/dblink';
CREATE FUNCTION narugn.dblink_is_busy(text) RETURNS integer LANGUAGE c STRICT PARALLEL RESTRICTED AS '$libdir/dblink';
CREATE FUNCTION narugn.dblink_error_message(text) RETURNS text LANGUAGE c STRICT PARALLEL RESTRICTED AS '$libdir/dblink';
CREATE FUNCTION narugn.dblink_get_connections() RETURNS text[] LANGUAGE c PARALLEL RESTRICTED AS '$libdir/dblink';
CREATE FUNCTION narugn.dblink_fdw_validator(text[], oid) RETURNS void LANGUAGE c STRICT PARALLEL SAFE AS '$libdir/dblink';
