"""Reads the grid as one database, with each client's default settings."""

import asyncio
import enum
import sys

import asyncpg
import pandas
import psycopg
import sqlalchemy as sa
from psycopg.types.composite import CompositeInfo, register_composite
from psycopg.types.enum import EnumInfo, register_enum
from sqlalchemy.orm import Session

url = sys.argv[1].replace("postgres://", "postgresql://")

engine = sa.create_engine(url)
orders = sa.Table("orders", sa.MetaData(), autoload_with=engine)
with Session(engine) as session:
    print(
        "SQLAlchemy:",
        session.query(orders).count(),
        session.query(sa.exists().where(orders.c.id == 1)).scalar(),
        session.scalars(sa.select(orders.c.total).order_by(orders.c.total.desc()).limit(2)).all(),
        orders.c.keys(),
        orders.c.feeling.type.enums,
    )

table = pandas.read_sql_table("orders", engine)
print(
    "pandas:",
    pandas.read_sql("SELECT sum(total) AS revenue FROM orders", engine).revenue[0],
    table.shape,
    {feeling: int((table.feeling == feeling).sum()) for feeling in orders.c.feeling.type.enums},
)

Mood = enum.Enum("Mood", "sad fine glad")
with psycopg.connect(url) as conn:
    register_enum(EnumInfo.fetch(conn, "mood"), conn, Mood)
    register_composite(CompositeInfo.fetch(conn, "pair"), conn)
    for binary, placeholder in (False, "%s"), (True, "%b"):
        sql = "SELECT feeling, ARRAY[feeling], (id, feeling)::pair FROM orders WHERE feeling = " + placeholder
        rows = conn.execute(sql, [Mood.glad], binary=binary).fetchall()
        print("psycopg 3:", [row for row in rows if row != rows[0]] + rows[:1], len(rows))


async def with_asyncpg():
    conn = await asyncpg.connect(url)
    async with conn.transaction():
        cursor = await conn.cursor("SELECT total::int FROM orders ORDER BY total LIMIT $1", 5)
        first = [row[0] for row in await cursor.fetch(3)]
    print(
        "asyncpg:",
        await conn.fetchval("SELECT count(*) FROM orders"),
        await conn.fetchval("SELECT round(avg(total), 2) FROM orders WHERE id = ANY ($1)", [7, 8, 9]),
        await conn.fetchval("SELECT array_agg(DISTINCT feeling ORDER BY feeling) FROM orders"),
        {tuple(row[0]) for row in await conn.fetch("SELECT (id, feeling)::pair FROM orders WHERE feeling = ANY ($1)", ["fine"])},
        first,
    )
    await conn.close()


asyncio.run(with_asyncpg())
