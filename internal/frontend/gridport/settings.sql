-- The settings that a session has changed, those named in $1, and those that narugn.forward lists.
-- pg_settings leaves out names such as app.user_id, which only current_setting can read.
SELECT name, coalesce(known.setting, pg_catalog.current_setting(name, true)),
       coalesce(known.changed, name LIKE '%.%')
  FROM (SELECT pg_catalog.lower(name) AS name, setting,
               source = 'session' AND name NOT IN ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable')
               -- A timeout that the role has set to 0 outranks the cells' own.
               OR name IN ('statement_timeout', 'lock_timeout') AND source IN ('user', 'database user', 'database') AS changed
          FROM pg_catalog.pg_settings) AS known
  FULL JOIN (SELECT DISTINCT pg_catalog.lower(name) AS name, true AS wanted
               FROM pg_catalog.unnest($1::pg_catalog.text[] || pg_catalog.regexp_split_to_array(
                        pg_catalog.current_setting('narugn.forward', true), '[\s,]+')) AS name
              WHERE name <> '') AS asked USING (name)
 WHERE asked.wanted OR known.changed
