-- As Metabase wraps and summarises.
SELECT "source"."day" AS "day", "source"."sum" AS "sum"
FROM (SELECT CAST(DATE_TRUNC('month', "public"."orders"."day") AS date) AS "day", SUM("public"."orders"."total") AS "sum" FROM "public"."orders"
      GROUP BY CAST(DATE_TRUNC('month', "public"."orders"."day") AS date) ORDER BY CAST(DATE_TRUNC('month', "public"."orders"."day") AS date) ASC) AS "source"
LIMIT 1048575
-- gives 2024-03-01|1584.00

SELECT count(distinct "Customers"."name") AS "count", PERCENTILE_CONT(0.5) within group (order by "public"."orders"."total") AS "median"
FROM "public"."orders" LEFT JOIN "public"."customers" AS "Customers" ON "public"."orders"."customer_id" = "Customers"."id"
-- gives 8|127.5

SELECT TRUE AS "_" FROM "public"."orders" WHERE 1 <> 1 LIMIT 0
-- gives nothing

SELECT n.nspname AS "schema", c.relname AS "name", d.description, has_table_privilege(c.oid, 'SELECT')
FROM pg_catalog.pg_class AS c INNER JOIN pg_catalog.pg_namespace AS n ON c.relnamespace = n.oid
LEFT JOIN pg_catalog.pg_description AS d ON c.oid = d.objoid AND d.objsubid = 0 AND d.classoid = 'pg_class'::regclass
WHERE n.nspname !~ '^pg_' AND n.nspname = 'public' AND c.relkind IN ('r', 'p', 'v', 'f', 'm') ORDER BY 1, 2

-- As Superset charts a saved query.
SELECT DATE_TRUNC('day', day) AS __timestamp, sum(total) AS "SUM(total)"
FROM (SELECT * FROM orders) AS virtual_table
WHERE day >= TO_DATE('2024-03-09', 'YYYY-MM-DD') GROUP BY DATE_TRUNC('day', day) ORDER BY "SUM(total)" DESC LIMIT 1
-- gives 2024-03-10 00:00:00+00|594.00

SELECT feeling AS feeling, count(*) AS count FROM public.orders
JOIN (SELECT feeling AS feeling__, count(*) AS mme_inner__ FROM public.orders GROUP BY feeling) AS series ON feeling = feeling__
GROUP BY feeling ORDER BY feeling LIMIT 1
-- gives sad|4

SELECT a.attname, pg_catalog.format_type(a.atttypid, a.atttypmod), a.attnotnull,
       (SELECT pg_catalog.pg_get_expr(d.adbin, d.adrelid) FROM pg_catalog.pg_attrdef d WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum AND a.atthasdef)
FROM pg_catalog.pg_attribute a WHERE a.attrelid = 'orders'::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum

-- As Grafana fills its editor, and draws a series.
SELECT current_setting('server_version_num')::int / 100 AS version

SELECT quote_ident(table_name) AS "table" FROM information_schema.tables
WHERE quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
    FROM generate_series(array_lower(string_to_array(current_setting('search_path'), ','), 1), array_upper(string_to_array(current_setting('search_path'), ','), 1)) AS i,
         string_to_array(current_setting('search_path'), ',') s) ORDER BY 1

SELECT floor(extract(epoch from day) / 86400) * 86400 AS "time", count(*) FROM orders
WHERE day BETWEEN '2024-03-08T00:00:00Z' AND '2024-03-09T00:00:00Z' GROUP BY 1 ORDER BY 1
-- gives 1709856000|4 1709942400|4
