SELECT oid, NULL,
       concat(pg_get_triggerdef(oid), CASE WHEN tgenabled <> 'O' THEN format('; ALTER TABLE %s %s TRIGGER %I', tgrelid::regclass,
              CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END, tgname) END),
       '', NULL::oid, NULL::aclitem[], NULL::json
  FROM pg_trigger WHERE oid = ANY ($1)
