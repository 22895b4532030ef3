SELECT d.oid, NULL,
       format('CREATE TEXT SEARCH DICTIONARY %s (TEMPLATE = %s.%I%s)', d.oid::regdictionary, tmplnamespace::regnamespace, tmplname, ', ' || dictinitoption),
       '', dictowner, NULL::aclitem[], NULL::json
  FROM pg_ts_dict AS d JOIN pg_ts_template AS t ON t.oid = dicttemplate WHERE d.oid = ANY ($1)
