SELECT p.oid, concat(aggkind, '(', pg_get_function_identity_arguments(p.oid), ')', pg_get_function_result(p.oid)),
       format('CREATE OR REPLACE AGGREGATE %s.%I(%s) (%s)', pronamespace::regnamespace, proname,
              coalesce(nullif(pg_get_function_arguments(p.oid), ''), '*'), concat_ws(', ',
           'SFUNC = ' || aggtransfn::text, 'STYPE = ' || aggtranstype::regtype, 'SSPACE = ' || nullif(aggtransspace, 0),
           'INITCOND = ' || quote_literal(agginitval), 'FINALFUNC = ' || nullif(aggfinalfn::text, '-'),
           'FINALFUNC_EXTRA = ' || aggfinalextra, 'FINALFUNC_MODIFY = ' || (modes ->> aggfinalmodify::text),
           'COMBINEFUNC = ' || nullif(aggcombinefn::text, '-'), 'SERIALFUNC = ' || nullif(aggserialfn::text, '-'),
           'DESERIALFUNC = ' || nullif(aggdeserialfn::text, '-'),
           'MSFUNC = ' || nullif(aggmtransfn::text, '-'), 'MINVFUNC = ' || nullif(aggminvtransfn::text, '-'),
           'MSTYPE = ' || nullif(aggmtranstype, 0)::regtype, 'MSSPACE = ' || nullif(aggmtransspace, 0),
           'MINITCOND = ' || quote_literal(aggminitval), 'MFINALFUNC = ' || nullif(aggmfinalfn::text, '-'),
           'MFINALFUNC_EXTRA = ' || aggmfinalextra, 'MFINALFUNC_MODIFY = ' || (modes ->> aggmfinalmodify::text),
           (SELECT format('SORTOP = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = aggsortop),
           'PARALLEL = ' || CASE proparallel WHEN 's' THEN 'SAFE' WHEN 'r' THEN 'RESTRICTED' ELSE 'UNSAFE' END,
           CASE aggkind WHEN 'h' THEN 'HYPOTHETICAL' END)),
       '', proowner, coalesce(proacl, acldefault('f', proowner)), NULL::json
  FROM pg_proc AS p JOIN pg_aggregate ON aggfnoid = p.oid, jsonb_object('{r,READ_ONLY,s,SHAREABLE,w,READ_WRITE}') AS modes
 WHERE p.oid = ANY ($1)
