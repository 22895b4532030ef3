-- The custom settings that users' functions set by name, less those that this session starts with.
SELECT DISTINCT pg_catalog.lower(found[1])
  FROM pg_catalog.pg_proc,
       pg_catalog.regexp_matches(
           pg_catalog.concat_ws(' set ', prosrc, pg_catalog.pg_get_function_sqlbody(oid), pg_catalog.array_to_string(proconfig, ' set ')),
           '[[:<:]]set(?:_config[[:space:]]*[(][[:space:]]*''+|[[:space:]]+(?:(?:local|session)[[:space:]]+)?"?)([[:word:]]+(?:[.][[:word:]]+)+)', 'gi') AS found
 WHERE oid >= '16384' AND pronamespace IS DISTINCT FROM pg_catalog.to_regnamespace('narugn')::pg_catalog.oid
   AND (prosrc OPERATOR(pg_catalog.~~*) '%set%' OR prosqlbody IS NOT NULL OR proconfig IS NOT NULL)
   AND pg_catalog.current_setting(found[1], true) IS NULL
