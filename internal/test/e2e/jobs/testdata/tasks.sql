-- The Logic that the jobs tests run.

CREATE FUNCTION task_numbers(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
LANGUAGE sql IMMUTABLE AS $$ SELECT generate_series(lo, hi)::text $$;

CREATE FUNCTION task_bounds(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
LANGUAGE sql AS $$ VALUES (lo || '..' || hi) $$;

CREATE FUNCTION task_echo(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
LANGUAGE sql AS $$ SELECT unnest(payload) $$;

-- Runs payload[1] with lo as $1, and returns its rows.
CREATE FUNCTION task_sql(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
LANGUAGE plpgsql AS $$ BEGIN RETURN QUERY EXECUTE payload[1] USING lo; END $$;

-- Runs payload[1], which returns no rows, and then returns the rows of payload[2].
CREATE FUNCTION task_do(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
LANGUAGE plpgsql AS $$ BEGIN EXECUTE payload[1]; RETURN QUERY EXECUTE payload[2]; END $$;

-- Holds a segment for as long as its cell's table closed has the row payload[1].
CREATE FUNCTION task_gated(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
LANGUAGE plpgsql AS $$
BEGIN
    WHILE EXISTS (SELECT FROM public.closed WHERE gate = payload[1] AND lo >= from_segment) LOOP
        PERFORM pg_sleep(0.02);
    END LOOP;
    RETURN NEXT lo::text;
END
$$;

-- Adds one row to table counted for each of payload[2] batches, and passes through the gate payload[1] before each commit.
CREATE FUNCTION task_count(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
LANGUAGE plpgsql AS $$
BEGIN
    IF lo <= payload[2]::bigint THEN
        INSERT INTO public.counted VALUES (payload[1], lo);
        RETURN QUERY SELECT task_gated(lo, hi, payload);
    END IF;
END
$$;

CREATE FUNCTION task_void(lo bigint, hi bigint, payload text[]) RETURNS void
LANGUAGE sql AS '';
