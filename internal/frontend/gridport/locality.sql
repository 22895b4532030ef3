-- Whether the statement just parsed in this transaction uses a table or a function of the user's.
-- Parsing has locked each table and view that it reads. Functions take no lock, so $1 and $2 hold
-- the schema (or '') and the name of everything in it that is written like a call.
-- $3 holds the types that it casts to, since a cast or a domain's check can call a function too.
-- So can an operator of such a type, if its name is in the statement's text, $4.
-- PostgreSQL's own objects have numbers below 16384.
SELECT EXISTS (SELECT FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid() AND relation >= 16384)
    OR EXISTS (
        SELECT FROM ROWS FROM (pg_catalog.unnest($1::pg_catalog.name[]), pg_catalog.unnest($2::pg_catalog.name[])) AS called(schema, name)
          JOIN pg_catalog.pg_proc AS p ON p.proname = called.name AND p.oid >= 16384
          JOIN pg_catalog.pg_namespace AS n ON n.oid = p.pronamespace
         WHERE n.nspname = called.schema
            -- Extensions overload names such as replace and max, which drivers use bare on the catalogs.
            -- Where only the extension's function fits, parsing without it fails.
            OR called.schema = '' AND n.nspname = ANY (pg_catalog.current_schemas(true))
               AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend AS d, pg_catalog.pg_proc AS own
                                WHERE d.classid = p.tableoid AND d.objid = p.oid AND d.deptype = 'e'
                                  AND own.proname = p.proname AND own.oid < 16384))
    OR EXISTS (
        SELECT FROM pg_catalog.pg_type AS t
         WHERE t.typname = ANY ($3::pg_catalog.name[]) AND t.oid >= 16384
           AND (EXISTS (SELECT FROM pg_catalog.pg_cast WHERE t.oid IN (castsource, casttarget) AND castfunc >= 16384)
             OR EXISTS (SELECT FROM pg_catalog.pg_operator
                         WHERE t.oid IN (oprleft, oprright) AND oprcode >= 16384 AND pg_catalog.strpos($4, oprname::pg_catalog.text) > 0)
             OR EXISTS (SELECT FROM pg_catalog.pg_constraint AS k
                          JOIN pg_catalog.pg_depend AS d ON d.classid = k.tableoid AND d.objid = k.oid
                         WHERE k.contypid = t.oid AND d.refobjid >= 16384
                           AND d.refclassid IN ('pg_catalog.pg_proc'::pg_catalog.regclass, 'pg_catalog.pg_operator'::pg_catalog.regclass))))
