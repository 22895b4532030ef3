package main

import (
	"context"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/postgres/install"
)

func init() { register(groupSetup, newServeCommand()) }

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve {--db URL ... | --pg URL} --secret-file FILE",
		Short: "Run the cell process of one or more databases",
		Long: `Run the cell process, installing or upgrading the core first. It stops cleanly
on SIGTERM or Ctrl-C.

Other users of this machine can see a process's arguments, so give passwords in
NARUGN_DB, NARUGN_PG or PGPASSFILE. NARUGN_DB and NARUGN_TASK take one value a line.`,
		Example: `  narugn serve --db postgres://app@localhost/shop --secret-file narugn.secret
  narugn serve --pg postgres://app@localhost/postgres --secret-file narugn.secret
  narugn serve --db dbname=shop --secret-file narugn.secret --task thumbnail=/usr/local/bin/thumb`,
		Args: cobra.NoArgs,
	}
	var (
		config   cell.Config
		programs []string
	)
	flags := cmd.Flags()
	flags.StringArrayVar(&config.Databases, "db", nil, "`URL` of a database to own; repeat it for several")
	flags.StringVar(&config.Server, "pg", "", "`URL` of a server whose adopted databases to own")
	flags.StringVar(&config.SecretFile, "secret-file", "", "`FILE` with the grid's secrets, one a line")
	flags.StringVar(&config.Listen, "listen", cell.DefaultListen, "`ADDRESS` for neighbours")
	flags.StringVar(&config.Advertise, "advertise", "", "`ADDRESS` at which neighbours reach --listen")
	flags.StringVar(&config.SQLListen, "sql-listen", cell.DefaultSQLListen, "`ADDRESS` of the grid port")
	flags.StringVar(&config.SQLAdvertise, "sql-advertise", "", "`ADDRESS` at which PostgreSQL reaches --sql-listen")
	flags.StringVar(&config.TLSCertFile, "tls-cert-file", "", "`FILE` with the grid port's certificate (default self-signed)")
	flags.StringVar(&config.TLSKeyFile, "tls-key-file", "", "`FILE` with that certificate's key")
	flags.StringVar(&config.HTTPListen, "http-listen", cell.DefaultHTTPListen, "`ADDRESS` of the web page and metrics")
	flags.IntVar(&config.MaxConnections, "max-connections", 0, "at most `N` connections to each PostgreSQL server (default a share of a quarter of its max_connections)")
	flags.IntVar(&config.Pool, "pool", cell.DefaultPool, "at most `N` connections to each database")
	flags.DurationVar(&config.DeadAfter, "dead-after", cell.DefaultDeadAfter, "`TIME` of silence after which a neighbour is down")
	flags.IntVar(&config.Slots, "slots", 0, "at most `N` job segments at once on each cell")
	flags.StringArrayVar(&programs, "task", nil, "let jobs run a program, as `NAME=PATH`; repeat it for several")
	confirmFlag(cmd, &config.Confirmed, install.Harms)
	logging := logFlags(cmd)
	flags.VisitAll(func(flag *pflag.Flag) { fromEnv(cmd, flag.Name) })
	cobra.CheckErr(cmd.MarkFlagRequired("secret-file"))
	cmd.MarkFlagsOneRequired("db", "pg")
	cmd.MarkFlagsRequiredTogether("tls-cert-file", "tls-key-file")

	cmd.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		// NARUGN_DB, set for the other commands, must not add a database to those that the flags name.
		if flags.Changed("db") || flags.Changed("pg") {
			delete(cmd.Flag("db").Annotations, envAnnotation)
			delete(cmd.Flag("pg").Annotations, envAnnotation)
		}
		return applyEnvironment(flags)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if config.Pool <= 0 || config.DeadAfter <= 0 || config.Slots < 0 {
			return usagef("--pool and --dead-after must be above zero, and --slots cannot be negative")
		}
		if config.Programs, err = parsePrograms(programs); err != nil {
			return err
		}
		if config.Logger, err = logging.logger(cmd.ErrOrStderr()); err != nil {
			return err
		}
		if err := config.Check(); err != nil {
			return usagef("%v", err)
		}
		return serve(cmd.Context(), config)
	}
	return cmd
}

// serve runs a cell process until ctx ends or the process fails.
func serve(ctx context.Context, config cell.Config) error {
	process, err := cell.Start(ctx, config)
	if ctx.Err() != nil && err != nil {
		return nil // Being stopped while starting is a clean stop.
	}
	if err != nil {
		return err
	}
	daemon.CollectLessOften()
	daemon.LimitMemory()
	go daemon.TrimWhenIdle(ctx)
	ended := make(chan error, 1)
	go func() { ended <- process.Wait() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return process.Close()
	}
}

func parsePrograms(tasks []string) (map[string]string, error) {
	programs := make(map[string]string, len(tasks))
	for _, task := range tasks {
		name, path, _ := strings.Cut(task, "=")
		if name == "" || path == "" {
			return nil, usagef("--task %q is not NAME=PATH", task)
		}
		if _, repeated := programs[name]; repeated {
			return nil, usagef("--task names %q twice", name)
		}
		programs[name] = path
	}
	return programs, nil
}

type logOptions struct{ level, format *string }

func logFlags(cmd *cobra.Command) logOptions {
	options := logOptions{
		level:  cmd.Flags().String("log-level", "info", "least `LEVEL` to log: debug, info, warn or error"),
		format: cmd.Flags().String("log-format", "text", "`FORMAT` of the log: text or json"),
	}
	completeFlag(cmd, "log-level", "debug", "info", "warn", "error")
	completeFlag(cmd, "log-format", "text", "json")
	return options
}

func (o logOptions) logger(out io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(*o.level)) != nil {
		return nil, usagef("--log-level %q is not debug, info, warn or error", *o.level)
	}
	options := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(*o.format) {
	case "text":
		return slog.New(slog.NewTextHandler(out, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(out, options)), nil
	default:
		return nil, usagef("--log-format %q is not text or json", *o.format)
	}
}
