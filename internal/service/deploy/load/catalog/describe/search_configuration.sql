SELECT c.oid, NULL,
       format('CREATE TEXT SEARCH CONFIGURATION %s (PARSER = %s.%I)%s', c.oid::regconfig, prsnamespace::regnamespace, prsname,
              (SELECT string_agg(format('; ALTER TEXT SEARCH CONFIGURATION %s ADD MAPPING FOR %I WITH %s', c.oid::regconfig, alias, dictionaries), '' ORDER BY tokid)
                 FROM ts_token_type(cfgparser),
                      LATERAL (SELECT string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno)
                                 FROM pg_ts_config_map WHERE mapcfg = c.oid AND maptokentype = tokid) AS m(dictionaries)
                WHERE dictionaries IS NOT NULL)),
       '', cfgowner, NULL::aclitem[], NULL::json
  FROM pg_ts_config AS c JOIN pg_ts_parser AS p ON p.oid = cfgparser WHERE c.oid = ANY ($1)
