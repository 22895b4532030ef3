package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/internal/service/transactions"
)

func init() {
	register("writes", "an atomic update of one row on each of 16 cells, beside PL/Proxy and dblink", benchWrites)
}

// twoPhase is the peer that commits a dblink loop with PREPARE TRANSACTION. It stores no decision, and so cannot recover.
const twoPhase = "dblink_two_phase"

// The key is the row. Under pgbench, each client has a row of its own.
var addOne = remote{"add_one", "key int", "c text, rows int", "UPDATE tally SET n = n + 1 WHERE id = key RETURNING CELL, 1"}

var preparedLimit = flag.Int("prepared", -1, "run the writes suite only with this max_prepared_transactions")

func benchWrites(ctx context.Context, l *lab) error {
	if *preparedLimit >= 0 {
		return benchWritesWith(ctx, l, *preparedLimit)
	}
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
	err = cmp.Or(f.onEach(ctx, "CREATE TABLE tally (id int PRIMARY KEY, n bigint)", "INSERT INTO tally SELECT generate_series(0, 99), 0",
		"CREATE TABLE floor_record (id uuid PRIMARY KEY)"),
		f.installPLProxy(ctx, addOne), f.installTwoPhase(ctx))
	if err != nil {
		return err
	}
	defer func() { _, _ = output(f.command(ctx, "down")) }() // so that it is idle beside the next fleet, which it is in any case
	const update, slowUpdate = "UPDATE tally SET n = n + 1 WHERE id = $1", "UPDATE tally SET n = n + 1 FROM pg_sleep(0.05) WHERE id = $1"
	narugn := func(name string, clients int, sql, row, more string) contender {
		call := fmt.Sprintf("SELECT * FROM exec('%s', params => ARRAY[%s]::text[]%s)", sql, row, more)
		// As the peers have, it has time to open a connection to each cell for each client.
		return f.caller(name, new(true), load{sql: call, clients: clients, warmUp: 2 + clients/2}, "")
	}
	peers := func(clients int) []contender {
		shape := load{sql: "SELECT * FROM " + plproxy + ".add_one(:client_id)", clients: clients, warmUp: 2, settle: clients / 2}
		list := []contender{f.caller("PL/Proxy, not atomic", nil, shape, "")}
		if shape.sql = "SELECT " + twoPhase + ".add_one(:client_id)"; prepared > 0 {
			list = append(list, f.caller("dblink loop with PREPARE TRANSACTION", nil, shape, ""))
		}
		if prepared == 0 {
			list = append(list, f.writeFloor(clients))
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
	if prepared > 0 {
		return nil
	}
	return f.checkRecord(ctx, narugn("Narugn, 1 client", 1, update, "0", oneCell))
}

// checkRecord has a stream of writes go to cell (2,2) once its record of changes is full, and fails unless that returns to its stated size.
func (f *fleet) checkRecord(ctx context.Context, stream contender) error {
	cell := f.cells[slices.IndexFunc(f.cells, func(c fleetCell) bool { return c.X == 2 && c.Y == 2 })].url
	size := func() (rows, megabytes int, err error) {
		both, err := scalar(ctx, cell, "SELECT count(*) || ' ' || pg_total_relation_size('narugn.change') / 1000000 FROM narugn.change")
		if err == nil {
			_, err = fmt.Sscan(both, &rows, &megabytes)
		}
		return rows, megabytes, err
	}
	write := stream.measure
	stream.measure = func(ctx context.Context) (took time.Duration, err error) {
		// It is filled with copies of a true record, whose ids say that they are older.
		err = cmp.Or(run(ctx, f.cells[0].url, "SELECT exec('UPDATE tally SET n = n + 1 WHERE id = 0', '2,2')"), run(ctx, cell, fmt.Sprintf(`
			INSERT INTO narugn.change SELECT rpad(lpad(to_hex((extract(epoch FROM now()) * 1000)::int8 - 3600000 + n), 12, '0'), 32, '0')::uuid, coordinator, at, role, kind, target, sql, state
			  FROM (SELECT * FROM narugn.change ORDER BY id DESC LIMIT 1) AS model, generate_series(1, %d - (SELECT count(*) FROM narugn.change)) AS n`, transactions.KeptRecords)))
		if err != nil {
			return 0, err
		}
		var writer errgroup.Group
		writing, stop := context.WithCancel(ctx)
		writer.Go(func() (err error) {
			defer stop()
			took, err = write(ctx)
			return err
		})
		var rows, megabytes, mostRows, mostMegabytes int
		for late := 0; err == nil && (writing.Err() == nil || rows > transactions.KeptRecords); time.Sleep(500 * time.Millisecond) {
			rows, megabytes, err = size()
			if mostRows, mostMegabytes = max(mostRows, rows), max(mostMegabytes, megabytes); writing.Err() != nil {
				late++
			}
			if late > 30 {
				err = fmt.Errorf("the cell still has %d records, 15 s after the last write", rows)
			}
		}
		*stream.note = fmt.Sprintf("at most %d rows in %d MB, and afterwards %d rows", mostRows, mostMegabytes, rows)
		err = cmp.Or(writer.Wait(), err)
		return took, err
	}
	return f.lab.once().compare(ctx, "the record of changes under a stream of writes (one round)", stream)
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
