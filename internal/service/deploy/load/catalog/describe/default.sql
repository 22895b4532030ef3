SELECT d.oid, NULL, format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %s', adrelid::regclass, attname, pg_get_expr(adbin, adrelid)),
       '', NULL::oid, NULL::aclitem[], NULL::json
  FROM pg_attrdef AS d JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum WHERE d.oid = ANY ($1)
