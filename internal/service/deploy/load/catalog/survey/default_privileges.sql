-- The role is named only if it is not the database's owner, since each tenant may have its own.
SELECT concat('on ', CASE defaclobjtype WHEN 'r' THEN 'tables' WHEN 'S' THEN 'sequences' WHEN 'f' THEN 'functions' WHEN 'T' THEN 'types' WHEN 'n' THEN 'schemas'
                     ELSE 'large objects' END,
              ' in schema ' || nullif(defaclnamespace, 0)::regnamespace,
              ' of role ' || nullif(defaclrole, (SELECT datdba FROM pg_database WHERE datname = current_database()))::regrole),
       coalesce(nullif(defaclnamespace, 0)::regnamespace::text, ''),
       CASE defaclobjtype WHEN 'r' THEN 'table' WHEN 'S' THEN 'sequence' WHEN 'f' THEN 'function' WHEN 'T' THEN 'type' WHEN 'n' THEN 'schema' ELSE '' END,
       defaclacl::text[]
  FROM pg_default_acl WHERE defaclnamespace = 0 OR defaclnamespace = ANY ($1)
