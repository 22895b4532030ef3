SELECT n.oid, '', '', '', n.nspowner, n.nspacl,
       (SELECT json_agg(ARRAY[format('%s GRANT %s TO %s%s', prefix, what, who, CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END),
                              format('%s REVOKE %s FROM %s', prefix, what, who)] ORDER BY prefix, what, who)
          FROM pg_default_acl, aclexplode(defaclacl),
               format('ALTER DEFAULT PRIVILEGES FOR ROLE %s IN SCHEMA %I', defaclrole::regrole, n.nspname) AS prefix,
               format('%s ON %s', privilege_type, jsonb_object('{r,TABLES,S,SEQUENCES,f,FUNCTIONS,T,TYPES}') ->> defaclobjtype::text) AS what,
               coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS who
         WHERE defaclnamespace = n.oid)
  FROM pg_namespace AS n WHERE n.oid = ANY ($1)
