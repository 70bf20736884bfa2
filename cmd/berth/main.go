// Berth is a GitLab CI runner for fleets.
package main

import (
	"context"
	"fmt"
	"os"
	_ "time/tzdata" // policies name zones, and a small image has none

	"github.com/berth-ci/berth/internal/agent"
	"github.com/berth-ci/berth/internal/job"
)

func main() {
	// On Docker, this program may be copied into containers to serve as the agent.
	if os.Args[0] == job.AgentProgram || os.Args[0] == job.SharedAgent {
		os.Exit(agent.Main(os.Args[1:]))
	}
	if err := newRootCommand().ExecuteContext(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "berth:", err)
		os.Exit(1)
	}
}
