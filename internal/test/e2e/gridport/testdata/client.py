"""Uses the grid port as psycopg2 does by default: in a transaction, with values written into the text."""

import io
import os

import psycopg2

conn = psycopg2.connect(os.environ["GRID_URL"])
cursor = conn.cursor()
cursor.execute("SELECT _cell, id, total, feeling FROM orders WHERE note = %s", ["é"])
print(sorted(cursor.fetchall())[:2], "of", cursor.rowcount)

try:
    cursor.execute("DELETE FROM orders")
except psycopg2.Error as error:
    print(type(error).__name__)
    conn.rollback()

with conn.cursor("portions") as named:
    named.execute("SELECT _cell, g FROM one, generate_series(1, %s) g", [3000])
    print("named cursor:", len(set(named)), "rows")
conn.commit()

out = io.StringIO()
cursor.copy_expert("COPY (SELECT _cell AS c, n FROM one) TO STDOUT WITH CSV HEADER", out)
lines = out.getvalue().splitlines()
print("csv:", lines[0], len(lines))
conn.reset()
