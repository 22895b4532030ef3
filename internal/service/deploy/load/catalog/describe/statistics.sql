-- These do not move with their table, so they are always made anew.
SELECT oid, '', pg_get_statisticsobjdef(oid), '', NULL::oid, NULL::aclitem[], NULL::json
  FROM pg_statistic_ext WHERE oid = ANY ($1)
