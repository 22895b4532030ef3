DROP INDEX CONCURRENTLY orders_by_customer;
ALTER TABLE orders DROP COLUMN currency;
