// Berth is a GitLab CI runner for fleets.
package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	_ "time/tzdata" // policies name zones, and a small image has none

	"github.com/berth-ci/berth/internal/agent"
	"github.com/berth-ci/berth/internal/job"
)

func main() {
	// This program may be copied into containers and onto machines, to serve as the agent.
	if filepath.Base(os.Args[0]) == "berth-agent" || os.Args[0] == job.SharedAgent {
		os.Exit(agent.Main(os.Args[1:]))
	}
	g := &globals{stderr: os.Stderr}
	err := newRootCommand(g).ExecuteContext(context.Background())
	if code, isExit := errors.AsType[commandExitError](err); isExit {
		os.Exit(int(code))
	}
	if err != nil {
		g.reportFailure(err)
		os.Exit(1)
	}
}
