// Berth-agent runs one job beside its containers. It links no Kubernetes or cloud client, and so stays small.
package main

import (
	"os"

	"github.com/berth-ci/berth/internal/agent"
)

func main() { os.Exit(agent.Main(os.Args[1:])) }
