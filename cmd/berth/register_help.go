package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// flagGroup is a part of register's flags, of which there are hundreds.
type flagGroup struct{ name, title string }

const (
	groupAnnotation = "group"
	mainGroup       = "main"
	entryGroup      = "entry"
	legacyGroup     = "legacy"
	allGroups       = "all"
)

// flagGroups are in the order of the help. Those of a table have its name.
var flagGroups = []flagGroup{
	{mainGroup, "Flags"},
	{entryGroup, "The entry's other keys: limits, scripts, folders and TLS"},
	{"cache", "The cache, and its bucket"},
	{"kubernetes", "The kubernetes executor"},
	{"custom", "The driver of the custom executor"},
	{"docker", "The docker, docker-autoscaler and docker+machine executors"},
	{"autoscaler", "The machines of docker-autoscaler and instance"},
	{"machine", "The machines of docker+machine"},
	{"ssh", "The host of the ssh executor"},
	{legacyGroup, "Legacy registration tokens, which create a runner"},
}

var legacyFlags = []string{"registration-token", "tag-list", "run-untagged", "locked", "paused", "access-level", "maximum-timeout", "maintenance-note", "leave-runner"}

// groupRegisterHelp makes --help show the main flags and name the other groups. It returns the value of --help-flags.
func groupRegisterHelp(cmd *cobra.Command, settings []*setting) *string {
	flags := cmd.Flags()
	for _, s := range settings {
		_ = flags.SetAnnotation(s.Flag, groupAnnotation, []string{groupOfKey(s.Path)}) // fails only for an unknown flag
	}
	for _, name := range legacyFlags {
		_ = flags.SetAnnotation(name, groupAnnotation, []string{legacyGroup}) // as above
	}
	group := flags.String("help-flags", "", "list the flags of a `group` below, or of all")
	completeWith(cmd, "help-flags", groupNames()...)
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		var text strings.Builder
		fmt.Fprintf(&text, "Usage:\n  %s\n\nExamples:\n%s\n\nFlags:\n%s", cmd.UseLine(), cmd.Example, flagsIn(cmd, mainGroup).FlagUsages())
		fmt.Fprintf(&text, "\nMore flags, which `%s --help-flags GROUP` lists:\n", cmd.CommandPath())
		for _, group := range flagGroups[1:] {
			if flagsIn(cmd, group.name).HasFlags() {
				fmt.Fprintf(&text, "  %-12s%s\n", group.name, group.title)
			}
		}
		_, err := fmt.Fprintf(cmd.OutOrStderr(), "%s\nGlobal Flags:\n%s", &text, cmd.InheritedFlags().FlagUsages())
		return err
	})
	return group
}

func groupOfKey(path string) string {
	table, _, _ := strings.Cut(path, ".")
	switch _, isMain := mainSettings[path]; {
	case isMain:
		return mainGroup
	case slices.Contains(groupNames(), table):
		return table
	}
	return entryGroup
}

func groupNames() (names []string) {
	for _, group := range flagGroups {
		names = append(names, group.name)
	}
	return append(names, allGroups)
}

func flagsIn(cmd *cobra.Command, group string) *pflag.FlagSet {
	found := pflag.NewFlagSet(group, pflag.ContinueOnError)
	found.SortFlags = false
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if cmp.Or(strings.Join(flag.Annotations[groupAnnotation], ""), mainGroup) == group {
			found.AddFlag(flag)
		}
	})
	return found
}

// writeFlagGroup lists the flags of the group of that name, or of all.
func writeFlagGroup(cmd *cobra.Command, name string) error {
	var sections []string
	for _, group := range flagGroups {
		if name == group.name || name == allGroups && flagsIn(cmd, group.name).HasFlags() {
			sections = append(sections, group.title+":\n"+flagsIn(cmd, group.name).FlagUsages())
		}
	}
	if len(sections) == 0 {
		return fmt.Errorf("--help-flags must be one of %s", strings.Join(groupNames(), ", "))
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), strings.Join(sections, "\n"))
	return err
}
