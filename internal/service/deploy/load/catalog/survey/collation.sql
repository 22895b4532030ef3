-- A load has no definition for it. The locale's column has another name in each release.
(SELECT concat_ws(' ', CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
                  coalesce(j ->> 'colllocale', j ->> 'colliculocale', collcollate || ' ' || collctype), 'RULES ' || (j ->> 'collicurules'),
                  CASE WHEN NOT collisdeterministic THEN 'NONDETERMINISTIC' END)
   FROM pg_collation AS c, to_jsonb(c) AS j WHERE c.oid = id)
