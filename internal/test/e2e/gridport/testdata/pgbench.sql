\set id random(1, 3)
BEGIN;
SELECT total FROM orders WHERE id = :id;
SELECT :id + 1;
END;
