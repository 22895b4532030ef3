-- What stands between a user ($1) and work in a database ($2) that a role ($3) owns, given the login ($4) that the process has for the user.
-- The user's stand-in ($5) is for a server that lacks the role.
SELECT r.oid IS NOT NULL,
       coalesce(pg_has_role(r.oid, 'narugn_admin', 'MEMBER') OR pg_has_role(r.oid, o.oid, 'MEMBER')
                OR EXISTS (SELECT FROM pg_roles AS s WHERE s.rolsuper AND pg_has_role(r.oid, s.oid, 'MEMBER')), false),
       coalesce(pg_has_role(r.oid, 'narugn_user', 'USAGE'), true),
       coalesce(has_database_privilege(coalesce(r.oid, 'narugn_user'::regrole), $2::oid, 'CONNECT'), true),
       o.rolsuper OR o.rolcreaterole,
       o.rolsuper OR current_setting('server_version_num')::int < 160000
           OR pg_has_role(o.oid, coalesce(r.oid, 'narugn_user'::regrole), 'MEMBER WITH ADMIN OPTION'),
       -- Work can alter its own login, and its role may have been dropped or renamed.
       EXISTS (SELECT FROM pg_roles AS l JOIN pg_auth_members AS m ON m.member = l.oid
                WHERE l.rolname = $4::text::name AND l.rolcanlogin AND m.roleid = coalesce(r.oid, to_regrole($5))
                  AND NOT EXISTS (SELECT FROM pg_db_role_setting WHERE setrole = l.oid)),
       -- The role's own settings, as far as a session may choose them. Those for this database come last.
       (SELECT json_object_agg(own.name, substr(entry, strpos(entry, '=') + 1) ORDER BY setdatabase)
          FROM pg_db_role_setting, unnest(setconfig) AS entry, lower(split_part(entry, '=', 1)) AS own(name)
         WHERE setrole = r.oid AND setdatabase IN (0, $2::oid)
           AND coalesce((SELECT context = 'user' FROM pg_settings AS known WHERE lower(known.name) = own.name), strpos(own.name, '.') > 0))
  FROM pg_roles AS o LEFT JOIN pg_roles AS r ON r.rolname = $1::text::name
 WHERE o.rolname = $3::text::name
