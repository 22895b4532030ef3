package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/service/migrate"
)

func newMigrateUpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up DIR",
		Short: "Bring each cell from its own version to the folder's last",
		Long: `Apply what each cell lacks. Canary cells go first, and a failure starts no more
cells. The rollout is stored, so it goes on if this command does not, and a cell
that is down catches up when it is back; the exit status is then 3. After a failure,
mend the cause and run the same command again.`,
		Example: `  narugn migrate up migrations/
  narugn migrate up migrations/ --canary db=demo --parallel 4`,
	}
	cmd.Flags().String("to", "", "stop at this `VERSION`")
	cmd.RunE = rolloutFlags(cmd, migrate.Up, "to", nil)
	return cmd
}

func newMigrateDownCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "down DIR --to VERSION",
		Short: "Run the down files, back to a version",
		Long: `Undo each cell's migrations above a version, the last first. It asks before it runs,
and runs only while this command does. A cell that is down is left as it is.`,
		Example: `  narugn migrate down migrations/ --to 41`,
	}
	cmd.Flags().String("to", "", "the `VERSION` that stays applied; none undoes all")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.RunE = rolloutFlags(cmd, migrate.Down, "to", func(ctx context.Context, s *session, request migrate.Request) error {
		if *yes {
			return nil
		}
		return confirmDown(ctx, cmd, s, request)
	})
	return cmd
}

func newMigrateBaselineCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "baseline DIR --at VERSION",
		Short: "Record a version for the databases that have no ledger",
		Long: `Write a ledger that says the migrations up to a version are applied, and run none
of them. A database at that version already takes the files as they now are, even if
they were edited. One at another version is left alone.`,
		Example: `  narugn migrate baseline migrations/ --at 12`,
	}
	cmd.Flags().String("at", "", "the last `VERSION` that the databases already have, or none")
	cobra.CheckErr(cmd.MarkFlagRequired("at"))
	cmd.RunE = rolloutFlags(cmd, migrate.Baseline, "at", nil)
	return cmd
}

func newMigrateStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stop",
		Short: "Stop the rollouts that are under way",
		Long: `Start no more cells, and cancel the migrations that are running. Each cell keeps what
it has committed, and one that is down no longer catches up.`,
		Example: `  narugn migrate stop`,
		Args:    cobra.NoArgs,
	}
	cmd.RunE = cellFlags(cmd).withCell(func(ctx context.Context, s *session, _ []string) error {
		var stopped []migrate.Progress
		if err := s.ask(ctx, "migrate_stop", map[string]string{}, &stopped); err != nil {
			return err
		}
		lines := []string{"No rollout is under way."}
		for i, p := range stopped {
			lines = append(lines[:i], fmt.Sprintf("Stopped the rollout to version %s, with %d of %s left.", p.Goal, p.Owed, count(p.Total, "cell")))
		}
		_, err := fmt.Fprintln(s.out, strings.Join(lines, "\n"))
		return err
	})
	return cmd
}

// rolloutFlags adds the flags of a rollout, and returns the body of its command. Confirm may be nil.
func rolloutFlags(cmd *cobra.Command, kind migrate.Kind, goalFlag string, confirm func(context.Context, *session, migrate.Request) error) runFunc {
	flags := addMigrationFlags(cmd)
	var canary targetValue
	var parallel int
	keepGoing := kind == migrate.Baseline
	if kind != migrate.Baseline {
		cmd.Flags().Var(&canary, "canary", "the cells that go first, written as for --on; if one fails, no other starts")
		cmd.Flags().IntVar(&parallel, "parallel", 0, "migrate at most `N` cells at once (default 8 on each server)")
		cmd.Flags().BoolVar(&keepGoing, "keep-going", false, "go on with the other cells after one has failed")
	}
	cmd.Flags().DurationVar(&flags.cell.timeout, "timeout", 0, "stop waiting after this `DURATION`, as Ctrl-C would")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if parallel < 0 || parallel == 0 && cmd.Flags().Changed("parallel") {
			return usagef("--parallel must be above zero")
		}
		return nil
	}
	return flags.withRequest(goalFlag, func(ctx context.Context, s *session, request migrate.Request) error {
		request.Kind, request.Canary, request.Parallel, request.KeepGoing = kind, canary.SQL(), parallel, keepGoing
		if confirm != nil {
			if err := confirm(ctx, s, request); err != nil {
				return err
			}
		}
		var id commit.ID
		if err := s.ask(ctx, "migrate_start", request, &id); err != nil {
			return err
		}
		progress, err := watchRollout(ctx, s, id)
		if err != nil {
			return abandonRollout(ctx, s, kind, id, err)
		}
		return reportRollout(s, progress)
	})
}

func confirmDown(ctx context.Context, cmd *cobra.Command, s *session, request migrate.Request) error {
	where := "every cell"
	if request.Target != nil {
		where = "the cells of " + *request.Target
	}
	fmt.Fprintf(s.stderr, "Run the down files of %s above version %v, on %s? They may destroy data. [y/N] ",
		count(len(request.Folder.Between(request.Goal, request.Folder.Last())), "migration"), request.Goal, where)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no answer is no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	var said string
	select {
	case said = <-answer:
	case <-ctx.Done():
	}
	if !isTerminal(os.Stdin) || ctx.Err() != nil {
		fmt.Fprintln(s.stderr)
	}
	if !slices.Contains([]string{"y", "yes"}, said) {
		return withHint(errors.New("nothing was undone"), "Answer yes, or give --yes.")
	}
	return nil
}

// contactPatience is how long the command waits for a process that has gone to come back.
const contactPatience = 15 * time.Second

// watchRollout shows a rollout's progress until it has ended, or only waits for cells that are down.
// It asks again and again, since one long statement would hold up an index build on its own cell.
func watchRollout(ctx context.Context, s *session, id commit.ID) (migrate.Progress, error) {
	bar, began, heard := jobBar{out: os.Stderr}, time.Now(), time.Now()
	defer bar.close()
	for {
		var p migrate.Progress
		err := s.ask(ctx, "migrate_follow", map[string]commit.ID{"id": id}, &p)
		if lostContact(err) && time.Since(heard) < contactPatience && backoff.Sleep(ctx, 200*time.Millisecond) {
			continue
		}
		if heard = time.Now(); err != nil {
			return p, err
		}
		shown := jobProgress{State: "running", Done: int64(p.Done), Total: int64(p.Total), Cells: len(p.AtWork)}
		if p.Owed <= p.Blocked {
			shown.WaitingFor = p.WaitingFor
		}
		if !p.Active && p.Done == p.Total && p.Failed == 0 {
			shown.State = "done"
		}
		if time.Since(began) < progressDelay {
			bar.describe(shown, time.Now()) // which starts its clock
		} else if err := bar.show(shown); err != nil {
			return p, err
		}
		if !p.Active {
			return p, nil
		}
	}
}

// abandonRollout says what becomes of a rollout that the command no longer follows. Only one that goes up goes on.
func abandonRollout(ctx context.Context, s *session, kind migrate.Kind, id commit.ID, cause error) error {
	if ctx.Err() != nil {
		cause = errors.New("stopped waiting")
	}
	if kind == migrate.Up {
		return withHint(fmt.Errorf("%v; the rollout goes on", cause), "'narugn migrate status' shows how far it is, and 'narugn migrate stop' stops it.") //nolint:errorlint // the cause's own hint would mislead
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), contactPatience)
	defer cancel()
	_ = s.ask(ctx, "migrate_stop", map[string]commit.ID{"id": id}, new(any)) // it also stops by itself, once nobody follows it
	return withHint(fmt.Errorf("%w; no more cells are started", cause), "'narugn migrate status' shows each cell's version.")
}
