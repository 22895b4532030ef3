SELECT oid, concat(prokind, '(', pg_get_function_identity_arguments(oid), ')', pg_get_function_result(oid)), pg_get_functiondef(oid),
       '', proowner, coalesce(proacl, acldefault('f', proowner)), NULL::json
  FROM pg_proc WHERE oid = ANY ($1)
