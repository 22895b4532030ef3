ALTER TABLE orders ADD COLUMN currency text NOT NULL DEFAULT 'EUR';
CREATE INDEX CONCURRENTLY orders_by_customer ON orders (customer);
