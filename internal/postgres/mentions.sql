-- Whether a pattern ($1) occurs in some statements ($2), or in any type or code that users have put in this database.
SELECT EXISTS (SELECT FROM (
    SELECT pg_catalog.unnest($2::pg_catalog.text[])
    UNION ALL SELECT pg_catalog.format_type(atttypid, NULL) FROM pg_catalog.pg_attribute WHERE attrelid >= '16384'
    UNION ALL SELECT pg_catalog.format_type(typbasetype, NULL) FROM pg_catalog.pg_type WHERE oid >= '16384'
    UNION ALL SELECT pg_catalog.pg_get_functiondef(oid) FROM pg_catalog.pg_proc
               WHERE oid >= '16384' AND prokind <> 'a' AND pronamespace IS DISTINCT FROM pg_catalog.to_regnamespace('narugn')::pg_catalog.oid
    UNION ALL SELECT pg_catalog.pg_get_ruledef(oid) FROM pg_catalog.pg_rewrite WHERE oid >= '16384'
    UNION ALL SELECT pg_catalog.pg_get_constraintdef(oid) FROM pg_catalog.pg_constraint WHERE oid >= '16384' AND contype = 'c'
    UNION ALL SELECT pg_catalog.pg_get_expr(adbin, adrelid) FROM pg_catalog.pg_attrdef
    UNION ALL SELECT pg_catalog.concat(pg_catalog.pg_get_expr(polqual, polrelid), pg_catalog.pg_get_expr(polwithcheck, polrelid)) FROM pg_catalog.pg_policy
) AS found(text) WHERE text OPERATOR(pg_catalog.~*) $1)
