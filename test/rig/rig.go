// Package rig runs the real berth program against the GitLab simulator, for tests.
package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// Patience bounds every wait. It is long because a test that waits for an event is as quick as the event.
// TESTBED_PATIENCE replaces it with that many seconds, for an emulated machine.
var Patience = func() time.Duration {
	if seconds, err := strconv.Atoi(os.Getenv("TESTBED_PATIENCE")); err == nil {
		return time.Duration(seconds) * time.Second
	}
	return 2 * time.Minute
}()

// Program is the path of berth.
var Program = os.Getenv("BERTH_BIN")

// Main is a TestMain that builds berth first, unless BERTH_BIN names one.
func Main(m *testing.M) {
	if Program != "" {
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "berth-rig")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	Program = filepath.Join(dir, "berth")
	build := exec.Command("go", "build", "-o", Program, "github.com/berth-ci/berth/cmd/berth")
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // so that it can be the agent on an SSH host
	if output, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building berth: %v\n%s", err, output))
	}
	m.Run()
}

// Rig is one GitLab, one runner, and any number of managers for it.
type Rig struct {
	T      *testing.T
	GitLab *gitlabsim.Server
	Runner gitlabsim.Runner
	// Dir is the managers' working folder, and holds their state.
	Dir string
	// Executor is "shell" unless it is set before the first manager starts, and Table is TOML for its table.
	Executor, Table string
	// Driver is set by UseDriver.
	Driver Driver
	// Env is added to the managers' environment.
	Env []string
	// Program is another berth than the usual one, if it is set.
	Program string
	// Incremental turns that setting of the cache on. It does so in every test if BERTH_INCREMENTAL is set.
	Incremental bool
}

// New starts a GitLab. Everything is stopped when the test ends.
func New(t *testing.T, options gitlabsim.Options) *Rig {
	t.Helper()
	server, err := gitlabsim.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	dir, err := os.MkdirTemp("", "berth-rig")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) }) // an agent may still be leaving it
	return &Rig{T: t, GitLab: server, Runner: server.AddRunner(), Dir: dir, Executor: "shell", Incremental: os.Getenv("BERTH_INCREMENTAL") != ""}
}

// Config is the part of a config file that a test cares about. The strings are lines of TOML.
type Config struct {
	// Concurrent is 4 if it is 0.
	Concurrent            int
	Global, Runner, Table string
	// Tail follows the runner's entry: more of its tables, or more entries.
	Tail string
}

// TOML returns the whole file.
func (r *Rig) TOML(config Config) string {
	text := fmt.Sprintf("concurrent = %d\n%s\n[[runners]]\nname = \"rig\"\nurl = %q\ntoken = %q\nexecutor = %q\n%s\n",
		cmp.Or(config.Concurrent, 4), config.Global, r.GitLab.URL(), r.Runner.Token, r.Executor, config.Runner)
	if table := regexp.MustCompile(`^\w+`).FindString(r.Executor); table != "shell" {
		text += fmt.Sprintf("[runners.%s]\n%s\n%s\n", table, r.Table, config.Table)
	}
	const cacheTable, incremental = "[runners.cache]\n", "Incremental = true\n"
	ownTables, _, _ := strings.Cut(config.Tail, "[[runners]]")
	switch {
	case r.Incremental && strings.Contains(ownTables, cacheTable):
		config.Tail = strings.Replace(config.Tail, cacheTable, cacheTable+incremental, 1)
	case r.Incremental:
		text += cacheTable + incremental
	}
	return text + config.Tail + "\n"
}

// Command returns berth with those arguments, in the managers' environment.
func (r *Rig) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(cmp.Or(r.Program, Program), args...)
	cmd.Dir = r.Dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.Dir, "STATE_DIRECTORY=" + filepath.Join(r.Dir, "state")}, r.Env...)
	return cmd
}

// Berth runs a command that ends by itself, on a file with that config. It returns the output, and whether it succeeded.
func (r *Rig) Berth(config Config, args ...string) (string, bool) {
	r.T.Helper()
	file := filepath.Join(r.T.TempDir(), "config.toml")
	if err := os.WriteFile(file, []byte(r.TOML(config)), 0o600); err != nil {
		r.T.Fatal(err)
	}
	output, err := r.Command(append(args, "--config", file)...).CombinedOutput()
	return string(output), err == nil
}

// Eventually fails the test unless the condition comes to hold.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	Within(t, Patience, what, holds)
}

// Within fails the test unless the condition holds within the limit.
func Within(t *testing.T, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), limit) // t.Context has ended by the time of a clean-up
	defer cancel()
	for !holds() {
		select {
		case <-ctx.Done():
			t.Fatalf("waited %s in vain for %s", limit, what)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
