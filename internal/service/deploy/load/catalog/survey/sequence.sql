-- A load sets these apart from the definition.
concat(define, (SELECT ' UNLOGGED' FROM pg_class WHERE oid = id AND relpersistence = 'u'),
       (SELECT format(' OWNED BY %s.%I', attrelid::regclass, attname) FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
         WHERE classid = 'pg_class'::regclass AND objid = id AND refclassid = classid AND deptype = 'a'))
