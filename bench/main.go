// Command bench times Narugn beside the tools that people use in its place, in one run on one machine.
//
//	go run ./bench [flags] [suite ...]
//
// With no suite it runs "calls". It needs PostgreSQL and the peers' Debian packages, which scripts/test installs.
// Run nothing beside it.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
)

// suite is one topic's measurements. Each registers itself from its own file.
type suite struct {
	about string
	run   func(context.Context, *lab) error
}

var suites = map[string]suite{}

func register(name, about string, run func(context.Context, *lab) error) {
	suites[name] = suite{about, run}
}

func main() {
	l := &lab{only: regexp.MustCompile(""), who: regexp.MustCompile("")}
	flag.IntVar(&l.rounds, "rounds", 3, "times that each contender runs, in turn")
	flag.IntVar(&l.seconds, "seconds", 3, "measured seconds of each pgbench run, after its warm-up")
	flag.IntVar(&l.crowdWarmUp, "warm-up", 6, "seconds of warm-up under 32 clients in the suite calls")
	flag.TextVar(l.only, "only", l.only, "run only the comparisons whose title matches this `regexp`")
	flag.TextVar(l.who, "who", l.who, "run only the contenders whose name matches this `regexp`")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: go run ./bench [flags] [suite ... | all]\n\nSuites:")
		for _, name := range slices.Sorted(maps.Keys(suites)) {
			fmt.Fprintf(os.Stderr, "  %-10s %s\n", name, suites[name].about)
		}
		fmt.Fprintln(os.Stderr, "\nFlags:")
		flag.PrintDefaults()
	}
	flag.Parse()
	names := flag.Args()
	switch {
	case len(names) == 0:
		names = []string{"calls"}
	case slices.Contains(names, "all"):
		names = slices.Sorted(maps.Keys(suites))
	}
	if l.rounds < 1 || l.seconds < 1 || slices.ContainsFunc(names, func(name string) bool { return suites[name].run == nil }) {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := l.run(ctx, names)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}
