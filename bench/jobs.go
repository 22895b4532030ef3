package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

var manyJobs = flag.Int("jobs", 100_000, "how many jobs of one segment the jobs suite submits")

func init() {
	register("jobs", "jobs on 9 cells, beside River and GNU parallel", benchJobs)
}

const (
	smallSegments = 40_000
	programRuns   = 200
	// jobsPerBatch is how many jobs one transaction submits, as bench/river does.
	jobsPerBatch = 5000

	jobTasks = `
		CREATE FUNCTION task_square(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
		LANGUAGE plpgsql AS 'BEGIN RETURN NEXT (lo * hi)::text; END';
		CREATE FUNCTION task_square_item(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
		LANGUAGE plpgsql AS 'DECLARE n bigint := payload[1]; BEGIN RETURN NEXT (n * n)::text; END';
		CREATE FUNCTION task_clock(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
		LANGUAGE sql AS 'SELECT clock_timestamp()::text';
		CREATE FUNCTION task_numbers(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
		LANGUAGE sql AS 'SELECT generate_series(lo, hi)::text';
		CREATE FUNCTION task_sleep(lo bigint, hi bigint, payload text[]) RETURNS SETOF text
		LANGUAGE sql AS 'SELECT pg_sleep(coalesce(payload[1]::float8, 600))::text';`
)

func benchJobs(ctx context.Context, l *lab) error {
	f, err := l.newFleet(ctx, "3x3", false, nil, "--task", "echo=/bin/echo")
	if err != nil {
		return err
	}
	primes, err := os.ReadFile(filepath.Join(l.root, "examples", "primes", "logic", "primes.sql"))
	if err != nil {
		return err
	}
	if err := run(ctx, f.cells[0].url, "SELECT execute_sync('logic', $script$"+jobTasks+string(primes)+"$script$)"); err != nil {
		return err
	}
	packed := func(ctx context.Context) error { return f.compareRiver(ctx, true) }
	apart := func(ctx context.Context) error { return f.compareRiver(ctx, false) }
	for _, compare := range []func(context.Context) error{apart, f.compareManyJobs, f.timeStart, f.compareParallel, f.timePrimes, f.timeBigJobs, f.timeRecovery, packed} {
		if err := compare(ctx); err != nil {
			return err
		}
	}
	return nil
}

// jobRun is a job that is submitted anew for each round.
type jobRun struct {
	*fleet
	submit string
	id     string
}

func (j *jobRun) start(ctx context.Context) (err error) {
	j.id, err = scalar(ctx, j.cells[0].url, "SELECT "+j.submit)
	return err
}

// ask runs a query in which ID stands for the job's id.
func (j *jobRun) ask(ctx context.Context, query string) (string, error) {
	return scalar(ctx, j.cells[0].url, strings.ReplaceAll(query, "ID", "'"+j.id+"'"))
}

// complete returns the time from submitting the job to its end.
func (j *jobRun) complete(ctx context.Context) (time.Duration, error) {
	return timed(func() error {
		if err := j.start(ctx); err != nil {
			return err
		}
		_, err := j.ask(ctx, "SELECT job_wait(ID)")
		return err
	})
}

// contender times each of a job's segments, and answers with its rows in order.
func (j *jobRun) contender(name string, packed bool, segments time.Duration) contender {
	return contender{
		name: name,
		measure: func(ctx context.Context) (time.Duration, error) {
			if err := j.up(ctx, packed); err != nil {
				return 0, err
			}
			// The peers' connections and programs are warm too.
			if _, err := (&jobRun{fleet: j.fleet, submit: "job_submit('sleep', 1, 36, 1, '{0.05}')"}).complete(ctx); err != nil {
				return 0, err
			}
			took, err := j.complete(ctx)
			return took / segments, err
		},
		answer: func(ctx context.Context) (string, error) {
			return j.ask(ctx, "SELECT string_agg(output, E'\n') FROM job_results(ID)")
		},
	}
}

// once returns the lab with a single round, for what is slow to measure and far from its target.
func (l *lab) once() *lab {
	short := *l
	short.rounds = 1
	return &short
}

func (f *fleet) compareRiver(ctx context.Context, packed bool) error {
	title, name, l := "a small SQL segment, with its result durably recorded", "Narugn, a process a cell", f.lab
	if packed {
		title, name, l = title+" (one round)", "Narugn, packed", l.once()
	}
	if !f.lab.only.MatchString(title) {
		return nil
	}
	river, err := f.river(ctx, smallSegments)
	if err != nil {
		return err
	}
	j := &jobRun{fleet: f, submit: fmt.Sprintf("job_submit('square', 1, %d, 1)", smallSegments)}
	return l.compare(ctx, title, river, j.contender(name, packed, smallSegments))
}

// river has River run so many jobs, each of which calls task_square and records its output.
func (f *fleet) river(ctx context.Context, jobs int) (contender, error) {
	program := filepath.Join(f.dir, "river")
	if _, err := output(exec.CommandContext(ctx, "go", "build", "-C", filepath.Join(f.lab.root, "bench", "river"), "-o", program)); err != nil {
		return contender{}, err
	}
	var note string
	return contender{
		name: "River, from insert to completion", note: &note,
		measure: func(ctx context.Context) (time.Duration, error) {
			cmd := exec.CommandContext(ctx, program, "-jobs", fmt.Sprint(jobs), "-function", "task_square")
			cmd.Env = append(os.Environ(), "DATABASE_URL="+f.server.SocketURL(f.cells[0].database()))
			printed, err := output(cmd)
			if err != nil {
				return 0, err
			}
			var seconds struct{ Insert, Work float64 }
			err = json.Unmarshal([]byte(printed), &seconds)
			note = figure(float64(jobs)/seconds.Work) + "/s without the insert, in the last round"
			return time.Duration((seconds.Insert + seconds.Work) * float64(time.Second) / float64(jobs)), err
		},
		answer: func(ctx context.Context) (string, error) {
			return scalar(ctx, f.cells[0].url, "SELECT string_agg(metadata -> 'output' ->> 0, E'\n' ORDER BY (args ->> 'n')::int) FROM river_job")
		},
	}, nil
}

func (f *fleet) compareParallel(ctx context.Context) error {
	var printed string
	var numbers strings.Builder
	for n := range programRuns {
		fmt.Fprintln(&numbers, n+1)
	}
	parallel := func(jobs int) contender {
		return contender{
			name: fmt.Sprintf("GNU parallel -k -j%d", jobs),
			measure: func(ctx context.Context) (time.Duration, error) {
				cmd := exec.CommandContext(ctx, "parallel", "--plain", "--keep-order", fmt.Sprint("-j", jobs), "/bin/echo {} {}")
				cmd.Stdin, cmd.Env = strings.NewReader(numbers.String()), append(os.Environ(), "PARALLEL_SHELL=/bin/sh", "PARALLEL_HOME="+f.dir)
				took, err := timed(func() (err error) {
					printed, err = output(cmd)
					return err
				})
				return took / programRuns, err
			},
			answer: func(context.Context) (string, error) { return printed, nil },
		}
	}
	floor := contender{name: "the floor: xargs, which keeps no output", measure: func(ctx context.Context) (time.Duration, error) {
		cmd := exec.CommandContext(ctx, "xargs", "-n1", fmt.Sprint("-P", 2*runtime.NumCPU()), "/bin/echo")
		cmd.Stdin = strings.NewReader(numbers.String())
		took, err := timed(cmd.Run)
		return took / programRuns, err
	}}
	j := &jobRun{fleet: f, submit: fmt.Sprintf("job_submit('echo', 1, %d, 1)", programRuns)}
	return f.lab.compare(ctx, "a run of /bin/echo",
		parallel(4*runtime.NumCPU()), j.contender("Narugn, a process a cell", false, programRuns), floor)
}
