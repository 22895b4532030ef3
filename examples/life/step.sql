-- requires: board

-- The living squares on this tile's rim, which are all that its neighbours need to know.
CREATE VIEW rim AS SELECT x, y FROM alive WHERE x % 8 IN (0, 7) OR y % 8 IN (0, 7);

-- One generation of this cell's tile, given every tile's rim.
CREATE FUNCTION step_tile(rims point[]) RETURNS void LANGUAGE sql AS $$
    WITH known AS (
        SELECT x, y FROM alive UNION SELECT p[0]::integer, p[1]::integer FROM unnest(rims) AS p
    ), next AS (
        SELECT x + dx AS x, y + dy AS y
          FROM known, generate_series(-1, 1) AS dx, generate_series(-1, 1) AS dy
         WHERE tile_of(x + dx, y + dy) = here()
         GROUP BY 1, 2
        -- The count takes in the square itself, if it is alive.
        HAVING count(*) = 3 OR count(*) = 4 AND bool_or(dx = 0 AND dy = 0)
    ), died AS (
        DELETE FROM alive WHERE (x, y) NOT IN (TABLE next)
    )
    INSERT INTO alive TABLE next ON CONFLICT DO NOTHING
$$;

-- Each generation is one query for the rims, and one exec. Every tile commits them all or none, up to 1,000 at a time.
CREATE FUNCTION life_step(generations integer DEFAULT 1) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    rims text;
BEGIN
    FOR generation IN 1..generations LOOP
        SELECT coalesce(array_agg(point(x, y)), '{}') INTO rims
          FROM query('TABLE narugn_logic.rim') AS (c cds, x integer, y integer);
        PERFORM exec('SELECT narugn_logic.step_tile($1)', params => ARRAY[rims]);
    END LOOP;
END
$$;
