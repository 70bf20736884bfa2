// Package debug finds a job that is running or kept, and opens a shell in it.
// It uses the caller's own rights and asks no manager, so whoever may exec into a job may debug it, and nobody else.
package debug

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/jobexec"
)

// searchTimeout bounds the search of one place.
const searchTimeout = 20 * time.Second

// Place is where jobs may run: this host, a Docker daemon or a cluster.
type Place interface {
	// find returns at least one job with that id, or an error that names the place.
	find(ctx context.Context, jobID int64) ([]Job, error)
}

// Job is a job that has been found.
type Job struct {
	// Name is that of its pod or build container, or its account and its name on the host.
	Name string
	// Where says that in a phrase.
	Where string
	// unavailable says why no shell can be opened in it, or is nil.
	unavailable error
	// exec runs the agent's role "debug" with the command's Argv, which is empty for a shell.
	exec func(context.Context, jobexec.Command) (int, error)
}

var (
	errEnded      = errors.New("it has ended")
	errNotStarted = errors.New("it has not started yet")
)

// Find returns the job from the first place that has it. A name, unless it is empty, chooses among jobs with one id.
func Find(ctx context.Context, places []Place, jobID int64, name string) (Job, error) {
	var misses []string
	for _, place := range places {
		searching, cancel := context.WithTimeout(ctx, searchTimeout)
		found, err := place.find(searching, jobID)
		cancel()
		if err != nil {
			misses = append(misses, err.Error())
			continue
		}
		chosen, err := choose(found, name)
		if ambiguous, is := errors.AsType[ambiguousError](err); is {
			return Job{}, ambiguous
		}
		if err == nil {
			return chosen, nil
		}
		misses = append(misses, err.Error())
	}
	return Job{}, fmt.Errorf("no shell can be opened in job %d: %s", jobID, strings.Join(misses, "; "))
}

// ambiguousError has the names of jobs with one id.
type ambiguousError []string

func (names ambiguousError) Error() string {
	return "several jobs have that id; choose one with --name " + strings.Join(names, " or --name ")
}

// choose returns the one job that has the name and is available, from at least one. A job that was placed again may have a pod that has ended too.
func choose(found []Job, name string) (Job, error) {
	named := slices.DeleteFunc(slices.Clone(found), func(each Job) bool { return name != "" && each.Name != name })
	if len(named) == 0 {
		return Job{}, fmt.Errorf("it is %s, which is not named %q", found[0].Where, name)
	}
	available := slices.DeleteFunc(slices.Clone(named), func(each Job) bool { return each.unavailable != nil })
	switch len(available) {
	case 0:
		return Job{}, fmt.Errorf("it is %s, but %w", named[0].Where, named[0].unavailable)
	case 1:
		return available[0], nil
	}
	var names ambiguousError
	for _, each := range available {
		names = append(names, each.Name)
	}
	return Job{}, names
}
