SELECT oid, NULL,
       format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, polrelid::regclass,
              CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
              CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
              (SELECT string_agg(who, ', ' ORDER BY who) FROM unnest(polroles) AS r, coalesce(nullif(r, 0)::regrole::text, 'PUBLIC') AS who),
              ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')'),
       '', NULL::oid, NULL::aclitem[], NULL::json
  FROM pg_policy WHERE oid = ANY ($1)
