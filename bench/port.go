package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

func init() {
	register("port", "rows through the grid port from 16 cells, beside PL/Proxy", benchPort)
}

const (
	manyRowsByPort = "SELECT _cell, id, balance, name FROM accounts WHERE id <= 20000"
	hugeByPort     = "SELECT _cell, id, balance, name FROM accounts, generate_series(1, 10) WHERE id <= 62500"
	hugeRows       = 10_000_000
	firstRowTrials = 5
)

func benchPort(ctx context.Context, l *lab) error {
	f, err := l.newFleet(ctx, "4x4", true, nil)
	if err != nil {
		return err
	}
	if err := cmp.Or(f.onEach(ctx, accounts...), f.installPLProxy(ctx, manyRows.remote), run(ctx, f.cells[0].url, "CHECKPOINT")); err != nil {
		return err
	}
	readers := []reader{
		{"PL/Proxy RUN ON ALL", f.cells[0].url, manyRows.by(plproxy)},
		{"Narugn's grid port, packed", f.cells[0].GridURL, manyRowsByPort},
		// The two above have no TLS between the client and the first server.
		{"Narugn's grid port, packed, client on TLS", strings.Replace(f.cells[0].GridURL, "sslmode=disable", "sslmode=require", 1), manyRowsByPort},
	}
	var whole, first []contender
	for _, r := range readers {
		whole = append(whole, contender{name: r.name, answer: r.digest, measure: func(ctx context.Context) (time.Duration, error) {
			return l.pgbench(ctx, load{url: r.url, sql: r.sql, clients: 1, warmUp: 1})
		}})
		first = append(first, contender{name: r.name, measure: r.firstRow})
	}
	if err := l.compare(ctx, "320,000 rows", whole...); err != nil {
		return err
	}
	if err := l.compare(ctx, "the first of those rows", first...); err != nil {
		return err
	}
	once := *l
	once.rounds = 1
	return once.compare(ctx, "10 million rows, once", f.hugeReader("Narugn's grid port, packed", true), f.hugeReader("Narugn's grid port, a process a cell", false))
}

// reader is a client that takes a query's rows as they come.
type reader struct{ name, url, sql string }

// read runs the query so many times in one session. take gets each row, with its number and the time at which the query was sent.
func (r reader) read(ctx context.Context, times int, take func(row int, sent time.Time, values [][]byte)) error {
	conn, err := pgconn.Connect(ctx, r.url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for range times {
		sent := time.Now()
		result := conn.ExecParams(ctx, r.sql, nil, nil, nil, nil)
		for row := 1; result.NextRow(); row++ {
			take(row, sent, result.Values())
		}
		if _, err := result.Close(); err != nil {
			return err
		}
	}
	return nil
}

// digest does not depend on the rows' order.
func (r reader) digest(ctx context.Context) (string, error) {
	var rows, sum uint64
	err := r.read(ctx, 1, func(_ int, _ time.Time, values [][]byte) {
		rows, sum = rows+1, sum+uint64(crc32.ChecksumIEEE(bytes.Join(values, []byte{0})))
	})
	return fmt.Sprintf("%d rows, %d", rows, sum), err
}

// firstRow returns the median wait for the first row. It leaves out a session's first query, in which a peer connects.
func (r reader) firstRow(ctx context.Context) (time.Duration, error) {
	var waits []time.Duration
	err := r.read(ctx, 1+firstRowTrials, func(row int, sent time.Time, _ [][]byte) {
		if row == 1 {
			waits = append(waits, time.Since(sent))
		}
	})
	if err != nil || len(waits) != 1+firstRowTrials {
		return 0, cmp.Or(err, fmt.Errorf("no rows from: %s", r.sql))
	}
	return median(waits[1:]), nil
}

// hugeReader is a contender that notes the most memory that any of the grid's processes has ever had.
func (f *fleet) hugeReader(name string, packed bool) contender {
	c := contender{name: name, note: new("")}
	c.measure = func(ctx context.Context) (time.Duration, error) {
		if err := f.up(ctx, packed); err != nil {
			return 0, err
		}
		rows := 0
		took, err := timed(func() error {
			return reader{url: f.cells[0].GridURL, sql: hugeByPort}.read(ctx, 1, func(row int, _ time.Time, _ [][]byte) { rows = row })
		})
		if err != nil || rows != hugeRows {
			return 0, cmp.Or(err, fmt.Errorf("%d rows came, of %d", rows, hugeRows))
		}
		most := 0
		for _, cell := range f.cells {
			peak, err := peakResident(cell.PID)
			if err != nil {
				return 0, err
			}
			most = max(most, peak)
		}
		*c.note = fmt.Sprintf("the largest process peaked at %d MB", most/1e6)
		return took, nil
	}
	return c
}

var highWaterLine = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakResident returns the most bytes that a process has had in memory. It needs Linux.
func peakResident(pid int) (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := highWaterLine.FindSubmatch(status)
	if match == nil {
		return 0, cmp.Or(err, fmt.Errorf("process %d reports no peak of memory", pid))
	}
	kibibytes, err := strconv.Atoi(string(match[1]))
	return kibibytes << 10, err
}
