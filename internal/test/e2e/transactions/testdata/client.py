"""Rolls one write back and commits another, as psycopg 3 does by default. The statement takes the amount to add."""

import sys

import psycopg

url, statement, *set_up = sys.argv[1:]
statement = statement.replace("?", "%s")
with psycopg.connect(url) as conn:
    for sql in set_up:
        conn.execute(sql)
    conn.commit()
    conn.execute(statement, [100])
    conn.rollback()
    with conn.transaction():
        conn.execute(statement, [1])
        with conn.transaction():
            conn.execute(statement, [100])
            raise psycopg.Rollback
