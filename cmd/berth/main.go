// Berth is a GitLab CI runner for fleets.
package main

import (
	"context"
	"fmt"
	"os"
	_ "time/tzdata" // policies name zones, and a small image has none
)

func main() {
	if err := newRootCommand().ExecuteContext(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "berth:", err)
		os.Exit(1)
	}
}
