CREATE TABLE ledger (id bigint PRIMARY KEY);
SELECT state_table('ledger');

CREATE FUNCTION cell_edition(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text)
RETURNS SETOF record LANGUAGE sql AS $$ SELECT 1::bigint, clock_timestamp(), 'EDITION' $$;

CREATE FUNCTION cell_path(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text)
RETURNS SETOF record LANGUAGE sql AS $$ SELECT 1::bigint, clock_timestamp(), string_agg(c::text, ' ') FROM unnest(walked) $$;

-- The squares of the numbers. Those past payload[1] wait for a row in public.gate,
-- which keeps a job unfinished for as long as a test likes.
CREATE FUNCTION task_squares(lo bigint, hi bigint, payload text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    WHILE lo > payload[1]::bigint AND NOT EXISTS (SELECT FROM public.gate) LOOP
        PERFORM pg_sleep(0.1);
    END LOOP;
    RETURN QUERY SELECT (n * n)::text FROM generate_series(lo, hi) n;
END $$;
