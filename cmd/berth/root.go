package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/version"
)

// globals are the flags that every command takes.
type globals struct {
	debug     bool
	logLevel  string
	logFormat string
	// fileLogFormat is the log_format of the config that the command has read, if any.
	fileLogFormat string
	stderr        io.Writer
	level         slog.LevelVar
}

func newRootCommand(g *globals) *cobra.Command {
	root := &cobra.Command{
		Use:   "berth",
		Short: "A GitLab CI runner for fleets",
		Long: `Berth runs GitLab CI jobs on Kubernetes, Docker, autoscaled machines or the shell.
It reads gitlab-runner's config.toml, and takes the same flags and variables.`,
		Example: `  berth drill       # run real jobs against a built-in GitLab
  berth register    # add a runner to the config
  berth check       # find what is wrong with the config
  berth run         # take jobs`,
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			g.stderr = cmd.ErrOrStderr()
			if err := applyVariables(cmd.Flags()); err != nil {
				return err
			}
			if err := g.check(); err != nil {
				return err
			}
			g.logger(nil) // for what libraries log before the command has a logger of its own
			return nil
		},
	}
	// Not cobra's own flag, whose wording takes a template.
	showVersion := root.Flags().BoolP("version", "v", false, "print the release, commit and platform")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*showVersion {
			return cmd.Help()
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), "berth", version.String())
		return err
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})

	flags := root.PersistentFlags()
	flags.BoolVar(&g.debug, "debug", false, "log at the debug level")
	flags.StringVarP(&g.logLevel, "log-level", "l", "", "debug, info, warn or error")
	flags.StringVar(&g.logFormat, "log-format", "", "runner, text or json")
	fromVariable(flags, "debug", "RUNNER_DEBUG")
	fromVariable(flags, "log-level", "LOG_LEVEL")
	fromVariable(flags, "log-format", "LOG_FORMAT")
	completeWith(root, "log-level", "debug", "info", "warn", "error")
	completeWith(root, "log-format", config.LogFormats...)

	root.AddCommand(
		newRunCommand(g),
		newRunSingleCommand(g),
		newDrillCommand(g),
		newCheckCommand(g),
		newExplainCommand(),
		newStatusCommand(g),
		newWhyCommand(),
		newDebugCommand(g),
		newPauseCommand(g),
		newResumeCommand(g),
		newOperatorCommand(g),
		newAgentCommand(),
		newRegisterCommand(g),
		newVerifyCommand(g),
		newResetTokenCommand(g),
		newUnregisterCommand(g),
		newListCommand(g),
	)
	root.AddCommand(newServiceCommands(g)...)
	return root
}

func (g *globals) check() error {
	if _, ok := config.ParseLogLevel(g.logLevel); !ok {
		return fmt.Errorf("--log-level (LOG_LEVEL) must be debug, info, warn or error, not %q", g.logLevel)
	}
	if g.logFormat != "" && !slices.Contains(config.LogFormats, g.logFormat) {
		return fmt.Errorf("--log-format (LOG_FORMAT) must be runner, text or json, not %q", g.logFormat)
	}
	return nil
}

// configFlag adds --config to cmd.
func configFlag(cmd *cobra.Command) *string {
	path := cmd.Flags().StringP("config", "c", config.DefaultPath(), "the config `file`")
	fromVariable(cmd.Flags(), "config", "CONFIG_FILE")
	_ = cmd.MarkFlagFilename("config", "toml", "yaml", "yml") // fails only for an unknown flag
	return path
}

// noArguments rejects positional arguments. It does not quote them, since one may be a token that lost its flag.
func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes only flags, and a switch takes its value as --flag=false; see `%s --help`", cmd.Name(), cmd.CommandPath())
	}
	return nil
}

// checkFormat checks the --format of a command that writes text or JSON.
func checkFormat(format string) error {
	if format != "text" && format != "json" {
		return fmt.Errorf("--format must be text or json, not %q", format)
	}
	return nil
}

func completeWith(cmd *cobra.Command, flag string, choices ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // as above
}

// The annotations of a flag: the variable that may stand in for it, and the one that did.
const (
	variableAnnotation = "variable"
	originAnnotation   = "origin"
)

// fromVariable lets an environment variable stand in for a flag. It is not the flag's default, which --help would print.
func fromVariable(flags *pflag.FlagSet, name, variable string) {
	flag := flags.Lookup(name)
	flag.Usage += " [$" + variable + "]"
	_ = flags.SetAnnotation(name, variableAnnotation, []string{variable}) // as above
}

// applyVariables sets each flag that was not given from its variable. An empty variable counts as unset.
func applyVariables(flags *pflag.FlagSet) error {
	var invalid []string
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, variable := range flag.Annotations[variableAnnotation] {
			value := os.Getenv(variable)
			if value == "" || flag.Changed {
				continue
			}
			flag.Annotations[originAnnotation] = []string{variable}
			if flags.Set(flag.Name, value) != nil {
				invalid = append(invalid, fmt.Sprintf("$%s is not a valid %s for --%s", variable, flag.Value.Type(), flag.Name))
			}
		}
	})
	if len(invalid) > 0 {
		return errors.New(strings.Join(invalid, "; "))
	}
	return nil
}

// originOf names a flag in messages, with its variable if the value came from there.
func originOf(flags *pflag.FlagSet, name string) string {
	if variables := flags.Lookup(name).Annotations[originAnnotation]; len(variables) > 0 {
		return "--" + name + " ($" + variables[0] + ")"
	}
	return "--" + name
}
