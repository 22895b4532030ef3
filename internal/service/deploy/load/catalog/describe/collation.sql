-- The locale's column has another name in each release.
SELECT oid, (to_jsonb(c) - '{oid,collnamespace,collowner,collversion}'::text[])::text, '', '', collowner, NULL::aclitem[], NULL::json
  FROM pg_collation AS c WHERE oid = ANY ($1)
