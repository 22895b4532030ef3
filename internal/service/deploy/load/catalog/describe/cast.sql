SELECT oid, '',
       format('CREATE CAST (%s AS %s) %s%s', castsource::regtype, casttarget::regtype,
              CASE castmethod WHEN 'f' THEN 'WITH FUNCTION ' || castfunc::regprocedure WHEN 'i' THEN 'WITH INOUT' ELSE 'WITHOUT FUNCTION' END,
              CASE castcontext WHEN 'a' THEN ' AS ASSIGNMENT' WHEN 'i' THEN ' AS IMPLICIT' END),
       '', NULL::oid, NULL::aclitem[], NULL::json
  FROM pg_cast WHERE oid = ANY ($1)
