package dockermachine

import (
	"regexp"
	"slices"
)

// This file has every decision that rests on the text that docker-machine prints.

// endedStatuses are what `docker-machine status` prints for a machine that no longer runs.
var endedStatuses = []string{"Stopped", "Stopping", "Saved", "NotFound"}

// notFound matches the drivers' errors for a machine that no longer exists.
var notFound = regexp.MustCompile(`(?i)not ?found|does not exist`)

// programNotFound matches the errors for a program that is missing on the manager's own host: docker-machine, its driver,
// or one that either runs. They say "not found" too, but nothing about the machine.
var programNotFound = regexp.MustCompile(`executable file not found|Do you have the plugin binary|: command not found`)

// hasEnded reports whether the result of `docker-machine status` says that the machine is stopped or gone.
func hasEnded(status string, err error) bool {
	if err == nil {
		return slices.Contains(endedStatuses, status)
	}
	return notFound.MatchString(err.Error()) && !programNotFound.MatchString(err.Error())
}
