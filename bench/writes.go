package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

func init() {
	register("writes", "an atomic update of one row on each of 16 cells, beside PL/Proxy and dblink", benchWrites)
}

// twoPhase is the peer that commits a dblink loop with PREPARE TRANSACTION. It stores no decision, and so cannot recover.
const twoPhase = "dblink_two_phase"

// The key is the row. Under pgbench, each client has a row of its own.
var addOne = remote{"add_one", "key int", "c text, rows int", "UPDATE tally SET n = n + 1 WHERE id = key RETURNING CELL, 1"}

func benchWrites(ctx context.Context, l *lab) error {
	for _, prepared := range []int{0, 1024} {
		if err := benchWritesWith(ctx, l, prepared); err != nil {
			return err
		}
	}
	return nil
}

func benchWritesWith(ctx context.Context, l *lab, prepared int) error {
	// A connection on each cell for each client, beside those that are kept for other work.
	f, err := l.newFleet(ctx, "4x4", true, map[string]string{"max_prepared_transactions": fmt.Sprint(prepared)}, "--pool", "24", "--max-connections", "400")
	if err != nil {
		return err
	}
	err = cmp.Or(f.onEach(ctx, "CREATE TABLE tally (id int PRIMARY KEY, n bigint)", "INSERT INTO tally SELECT generate_series(0, 99), 0"),
		f.installPLProxy(ctx, addOne), f.installTwoPhase(ctx))
	if err != nil {
		return err
	}
	defer func() { _, _ = output(f.command(ctx, "down")) }() // so that it is idle beside the next fleet, which it is in any case
	const update, slowUpdate = "UPDATE tally SET n = n + 1 WHERE id = $1", "UPDATE tally SET n = n + 1 FROM pg_sleep(0.05) WHERE id = $1"
	narugn := func(name string, clients int, sql, row, more string) contender {
		call := fmt.Sprintf("SELECT * FROM exec('%s', params => ARRAY[%s]::text[]%s)", sql, row, more)
		return f.caller(name, new(true), load{sql: call, clients: clients, warmUp: 2}, "")
	}
	peers := func(clients int) []contender {
		shape := load{sql: "SELECT * FROM " + plproxy + ".add_one(:client_id)", clients: clients, warmUp: 2, settle: clients / 2}
		list := []contender{f.caller("PL/Proxy, not atomic", nil, shape, "")}
		if shape.sql = "SELECT " + twoPhase + ".add_one(:client_id)"; prepared > 0 {
			list = append(list, f.caller("dblink loop with PREPARE TRANSACTION", nil, shape, ""))
		}
		return append(list, narugn("Narugn", clients, update, ":client_id", ""))
	}
	const alone, oneCell = ", atomic => false", ", target => '2,2'"
	for _, c := range []struct {
		title      string
		contenders []contender
	}{
		{"1 client", peers(1)},
		{"16 clients, different rows", peers(16)},
		{"16 clients, different rows, 50 ms of work each", []contender{
			narugn("Narugn, atomic => false", 16, slowUpdate, ":client_id", alone), narugn("Narugn", 16, slowUpdate, ":client_id", ""),
		}},
		{"the same row", []contender{narugn("Narugn, 1 client", 1, update, "0", ""), narugn("Narugn, 16 clients", 16, update, "0", "")}},
		{"one cell", []contender{narugn("Narugn, atomic => false", 1, update, "0", oneCell+alone), narugn("Narugn", 1, update, "0", oneCell)}},
	} {
		if err := l.compare(ctx, fmt.Sprintf("%s, max_prepared_transactions = %d", c.title, prepared), c.contenders...); err != nil {
			return err
		}
	}
	return nil
}

// installTwoPhase updates and prepares on every database at once, and then commits on all at once.
func (f *fleet) installTwoPhase(ctx context.Context) error {
	var conninfos []string
	for _, c := range f.cells {
		conninfos = append(conninfos, "'"+f.conninfo(c, f.server.Port())+"'")
	}
	return run(ctx, f.cells[0].url, "CREATE SCHEMA "+twoPhase, fmt.Sprintf(`CREATE FUNCTION %s.add_one(key int) RETURNS void LANGUAGE plpgsql AS $f$
		DECLARE
			phase text;
		BEGIN
			IF dblink_get_connections() IS NULL THEN
				PERFORM dblink_connect(i::text, conninfo) FROM unnest(ARRAY[%s]) WITH ORDINALITY AS d(conninfo, i);
			END IF;
			FOREACH phase IN ARRAY ARRAY['BEGIN; UPDATE tally SET n = n + 1 WHERE id = ' || key || '; PREPARE TRANSACTION', 'COMMIT PREPARED'] LOOP
				PERFORM dblink_send_query(i::text, format('%%s %%L', phase, pg_backend_pid() || ':' || i)) FROM generate_series(1, %d) AS i;
				FOR i IN 1..%[3]d LOOP
					LOOP
						PERFORM FROM dblink_get_result(i::text) AS r(status text);
						EXIT WHEN NOT FOUND;
					END LOOP;
				END LOOP;
			END LOOP;
		END $f$`, twoPhase, strings.Join(conninfos, ", "), len(f.cells)))
}
