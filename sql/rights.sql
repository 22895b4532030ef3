-- Runs last. The process refuses admin requests from other logins, so what needs guarding here is
-- what runs with the owner's rights. A topic guards its own SECURITY DEFINER functions.

GRANT USAGE ON SCHEMA narugn TO PUBLIC;
REVOKE ALL ON narugn.cell, narugn.member, narugn.door FROM PUBLIC;
GRANT SELECT ON narugn.cell, narugn.member TO narugn_admin;

-- A database's default privileges can open new tables and functions to other roles, or close them
-- to all. Neither may decide who can pass for another role.
DO $body$
DECLARE
    stray record;
    own_dblink constant regprocedure[] := ARRAY(
        SELECT oid FROM pg_proc WHERE pronamespace = 'narugn'::regnamespace AND starts_with(proname, 'dblink_')
           AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = pg_proc.oid AND deptype = 'e'));
BEGIN
    -- Of the core's own dblink functions, only the owner may open a connection. Those left to everybody
    -- merely look at the session's connections, which a call does before it checks the caller's rights.
    IF own_dblink <> '{}' THEN
        REVOKE ALL ON FUNCTION narugn.dblink_connect, narugn.dblink_fdw_validator FROM PUBLIC, narugn_user, narugn_admin;
        REVOKE ALL ON FUNCTION narugn.dblink_send_query, narugn.dblink_get_result, narugn.dblink_disconnect FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION narugn.dblink_send_query, narugn.dblink_get_result, narugn.dblink_disconnect TO narugn_user;
        GRANT EXECUTE ON FUNCTION narugn.dblink_get_connections, narugn.dblink_is_busy, narugn.dblink_error_message TO PUBLIC;
    END IF;
    FOR stray IN
        SELECT 'TABLE ' || oid::regclass AS object, acl.grantee::regrole AS grantee
          FROM pg_class, aclexplode(relacl) AS acl
         WHERE relnamespace = 'narugn'::regnamespace
           AND acl.grantee NOT IN (0, relowner, 'narugn_admin'::regrole, 'narugn_user'::regrole)
        UNION
        SELECT 'TABLE narugn.door', 'narugn_user'::regrole
        UNION
        SELECT 'FUNCTION ' || oid::regprocedure, acl.grantee::regrole
          FROM pg_proc, aclexplode(proacl) AS acl
         WHERE pronamespace = 'narugn'::regnamespace AND (prosecdef OR oid = ANY (own_dblink))
           AND acl.grantee NOT IN (0, proowner, 'narugn_admin'::regrole, 'narugn_user'::regrole)
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', stray.object, stray.grantee);
    END LOOP;
END
$body$;
