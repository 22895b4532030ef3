-- A load has a range's definition only if it is a superuser's.
coalesce((SELECT concat('range of ', rngsubtype::regtype, ' COLLATE ' || nullif(rngcollation, 0)::regcollation,
                        (SELECT ' ' || quote_ident(opcname) FROM pg_opclass WHERE oid = rngsubopc AND NOT opcdefault),
                        ' CANONICAL ' || nullif(rngcanonical::text, '-'), ' SUBTYPE_DIFF ' || nullif(rngsubdiff::text, '-'))
            FROM pg_range WHERE rngtypid = id), define)
