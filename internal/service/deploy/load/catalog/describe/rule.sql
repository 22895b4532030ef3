SELECT oid, NULL,
       concat(rtrim(pg_get_ruledef(oid), ';'), CASE WHEN ev_enabled <> 'O' THEN format('; ALTER TABLE %s %s RULE %I', ev_class::regclass,
              CASE ev_enabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END, rulename) END),
       '', NULL::oid, NULL::aclitem[], NULL::json
  FROM pg_rewrite WHERE oid = ANY ($1)
