package main

import (
	"cmp"
	"errors"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/register"
)

func newRegisterCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "register",
		Short: "Add a runner to the config",
		Long: `Check a runner's token with GitLab and append a [[runners]] entry to the config.
The rest of the file stays as it is, comments included.

Create the runner in GitLab first (Settings > CI/CD > Runners) to get its glrt- token.
On a terminal, register asks for what the flags, variables and template leave open.`,
		Example: `  berth register

  CI_SERVER_TOKEN=glrt-... berth register --non-interactive \
    --url https://gitlab.example.com --executor shell

  CI_SERVER_TOKEN=glrt-... berth register --non-interactive \
    --url https://gitlab.example.com --executor kubernetes \
    --agent-image registry.example.com/berth:1 --template-config template.toml`,
		Args: noArguments,
	}
	var (
		request                register.Request
		template               string
		nonInteractive, locked bool
	)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetNormalizeFunc(upstreamSpellings)
	path := configFlag(cmd)
	flags.BoolVarP(&nonInteractive, "non-interactive", "n", false, "ask nothing, and fail if something is missing")
	flags.StringVar(&template, "template-config", "", "a `file` with one [[runners]] entry, for the keys that no flag sets")
	// BERTH_AGENT_IMAGE is not written to the file, where it would outlive an upgrade.
	flags.StringVar(&request.AgentImage, "agent-image", "", "Berth's `image`, for job pods; sets agent_image")
	settings := addSettingFlags(flags)
	flags.StringVarP(&request.RegistrationToken, "registration-token", "r", "", "create the runner with this `token`")
	flags.StringVar(&request.Server.Tags, "tag-list", "", "comma-separated `tags`")
	flags.BoolVar(&request.Server.RunUntagged, "run-untagged", false, "take jobs without tags, as a runner with no tags does")
	flags.BoolVar(&locked, "locked", true, "keep the runner to its project")
	flags.BoolVar(&request.Server.Paused, "paused", false, "create the runner paused")
	flags.StringVar(&request.Server.AccessLevel, "access-level", "", "not_protected or ref_protected")
	flags.IntVar(&request.Server.MaximumTimeout, "maximum-timeout", 0, "the longest job, in `seconds`")
	flags.StringVar(&request.Server.MaintenanceNote, "maintenance-note", "", "a note for the runner's page")
	flags.BoolVar(&request.LeaveRunner, "leave-runner", false, "keep the runner in GitLab if the file cannot be saved")
	for _, name := range []string{"non-interactive", "run-untagged", "locked", "paused", "access-level", "maximum-timeout", "maintenance-note", "leave-runner"} {
		fromVariable(flags, name, "REGISTER_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
	}
	fromVariable(flags, "template-config", "TEMPLATE_CONFIG_FILE")
	fromVariable(flags, "registration-token", "REGISTRATION_TOKEN")
	fromVariable(flags, "tag-list", "RUNNER_TAG_LIST")
	completeWith(cmd, "executor", config.Executors...)
	completeWith(cmd, "access-level", register.AccessLevels...)
	helpFlags := groupRegisterHelp(cmd, settings)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *helpFlags != "" {
			return writeFlagGroup(cmd, *helpFlags)
		}
		log := g.logger(nil)
		request.ConfigPath = *path
		request.Server.Unlocked = !locked
		if request.Entry, err = draftEntry(log, cmd.Flags(), template, settings); err != nil {
			return err
		}
		if !nonInteractive {
			if err := request.Ask(cmd.InOrStdin(), cmd.ErrOrStderr()); err != nil {
				return err
			}
		}
		return register.Register(cmd.Context(), log, request)
	}
	return cmd
}

// upstreamSpellings accepts gitlab-runner's flags, which mix underscores and hyphens.
func upstreamSpellings(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	if name == "description" {
		return "name"
	}
	return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
}

// draftEntry lays the flags over the template, if there is one.
func draftEntry(log *slog.Logger, flags *pflag.FlagSet, template string, settings []*setting) (draft *config.Draft, err error) {
	draft = config.NewDraft()
	if template != "" {
		var warnings config.Findings
		if draft, warnings, err = config.ReadTemplate(template); err != nil {
			return nil, err
		}
		logFindings(log, warnings)
	}
	for _, s := range settings {
		if len(s.values) > 0 {
			err = errors.Join(err, draft.Set(originOf(flags, s.Flag), s.Path, s.values...))
		}
	}
	return draft, err
}

// setting is the flag of one config key. It only collects text: pflag would print a value that it cannot parse.
type setting struct {
	register.Option
	values []string
}

func (s *setting) String() string { return "" }

// Set skips an empty value, which is what a script passes for a variable that is not set.
func (s *setting) Set(value string) error {
	if value != "" {
		s.values = append(s.values, value)
	}
	return nil
}

func (s *setting) Type() string {
	return cmp.Or(repeatedShapes[s.Shape], string(s.Shape))
}

var repeatedShapes = map[config.Shape]string{
	config.ShapeList:     "string...",
	config.ShapeIntegers: "int...",
	config.ShapeMap:      "name:value...",
	config.ShapeSwitches: "name:bool...",
	config.ShapeCounts:   "name:int...",
}

var mainSettings = map[string]struct{ shorthand, usage string }{
	"name":        {"", "the entry's name, by default the host's; also --description"},
	"url":         {"u", "GitLab's address"},
	"token":       {"t", "the runner's token"},
	"executor":    {"", strings.Join(config.Executors, " or ")},
	"environment": {"", "NAME=value for every job"},
}

func addSettingFlags(flags *pflag.FlagSet) []*setting {
	var settings []*setting
	for _, option := range register.Options() {
		s := &setting{Option: option}
		main := mainSettings[option.Path]
		flag := flags.VarPF(s, option.Flag, main.shorthand, cmp.Or(main.usage, "sets "+option.Path))
		if option.Shape == config.ShapeBool {
			flag.NoOptDefVal = "true"
		}
		fromVariable(flags, option.Flag, option.Variable)
		settings = append(settings, s)
	}
	return settings
}
