package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/agent"
)

// newAgentCommand returns a hidden command that acts as berth-agent, so that the shell executor needs only one program.
func newAgentCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "agent",
		Hidden:             true,
		DisableFlagParsing: true,
		PersistentPreRun:   func(*cobra.Command, []string) {},
		Run:                func(_ *cobra.Command, args []string) { os.Exit(agent.Main(args)) },
	}
}
