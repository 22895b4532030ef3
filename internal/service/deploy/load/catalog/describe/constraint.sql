SELECT oid, NULL, format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid)),
       contype, NULL::oid, NULL::aclitem[], NULL::json
  FROM pg_constraint WHERE oid = ANY ($1)
