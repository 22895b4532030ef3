-- One tenant's database. :size makes each tenant's figures different.
\ir migrations/1_shop.up.sql
INSERT INTO customers SELECT n, 'customer ' || n FROM generate_series(1, 20) AS n;
INSERT INTO orders SELECT n, n % 20 + 1, n * :size % 97 + 0.5 FROM generate_series(1, 100 * :size) AS n;
