# Puts some cells on the oldest PostgreSQL that Narugn supports.
services:
  db-1-2: &old
    image: ${NARUGN_OLD_POSTGRES_IMAGE:-postgres:15}
  db-2-2: *old
  db-3-1: *old
  db-3-3: *old
