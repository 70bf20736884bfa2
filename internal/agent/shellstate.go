package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/berth-ci/berth/internal/agent/script"
)

// gitlab-runner runs git in the shell that has read the profile and run the hooks. The agent starts git itself,
// so it asks those shells what they have set.

// shellState is what a shell passes on to the programs that it starts.
type shellState struct {
	umask int
	env   []string
}

// errExitedEarly means that a script has succeeded before its last line, as with `exit 0`.
var errExitedEarly = errors.New("the script has exited before its end")

// runForState runs a script beside the agent, and returns the state in which it ends. That is nil if the shell cannot tell it.
func (e *engine) runForState(ctx context.Context, runner script.Runner, commands script.Script, dir string) (*shellState, error) {
	file := filepath.Join(dir, ".berth.state")
	defer func() { _ = os.Remove(file) }()
	const unfinished = "unfinished"
	if err := os.WriteFile(file, []byte(unfinished), 0o600); err != nil {
		return nil, err
	}
	commands.StateFile = file
	if err := e.runScript(ctx, runner, commands); err != nil {
		return nil, err
	}
	text := readUnlessLink(file)
	if text == unfinished {
		return nil, errExitedEarly
	}
	return parseShellState(text), nil
}

// parseShellState reads the output of `umask && env -0`. It returns nil for any other text.
func parseShellState(text string) *shellState {
	octal, variables, _ := strings.Cut(text, "\n")
	umask, err := strconv.ParseUint(octal, 8, 9)
	if err != nil || variables == "" {
		return nil
	}
	return &shellState{umask: int(umask), env: splitEnv(variables, "\x00")}
}

// loadProfile takes on the environment and the umask of a login shell. It runs before the job's folders are made, so that the umask applies to them.
func (e *engine) loadProfile(ctx context.Context) error {
	if !e.plan.Shell.Login {
		return nil
	}
	dir, err := os.MkdirTemp(e.backend.scratchDir(), "berth-profile")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	runner := script.NewLocal(dir, e.stdout, e.stderr, nil)
	defer runner.Close()

	state, err := e.runForState(ctx, runner, script.Script{Shell: e.plan.Shell, Dir: "/"}, dir)
	if state != nil {
		e.baseEnv = state.env
		syscall.Umask(state.umask)
	}
	return err
}

// envChanges is what a script did to its environment.
type envChanges struct {
	// set holds "KEY=value" entries, and unset names.
	set, unset []string
}

// changesBetween compares two environments.
func changesBetween(before, after []string) envChanges {
	var changes envChanges
	was, is := envMap(before), envMap(after)
	for key, value := range is {
		if old, found := was[key]; !found || old != value {
			changes.set = append(changes.set, key+"="+value)
		}
	}
	for key := range was {
		if _, found := is[key]; !found {
			changes.unset = append(changes.unset, key)
		}
	}
	slices.Sort(changes.set)
	slices.Sort(changes.unset)
	return changes
}

// apply returns env with the changes made.
func (c envChanges) apply(env []string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return slices.Contains(c.unset, key)
	})
	return append(kept, c.set...)
}

// envMap returns each variable's value by its name. Of two with one name, the later wins.
func envMap(env []string) map[string]string {
	values := make(map[string]string, len(env))
	for _, entry := range env {
		key, value, _ := strings.Cut(entry, "=")
		values[key] = value
	}
	return values
}
