// Package command is the provider for any cloud: a program of the operator's own lists, creates and deletes the machines.
package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/textfile"
)

const maxOutput = 32 << 20

// Provider implements pool.Provider by running the operator's program.
type Provider struct{ program string }

// Open returns a provider for that program, which must exist.
func Open(program string) (*Provider, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil, fmt.Errorf("plugin_config.program: %w", err)
	}
	return &Provider{path}, nil
}

// List implements pool.Provider.
func (p *Provider) List(ctx context.Context) (listing pool.Listing, err error) {
	output, err := Run(ctx, nil, p.program, "list")
	if err != nil {
		return listing, err
	}
	output = bytes.TrimSpace(textfile.Decode(output))
	err = json.Unmarshal(output, &listing.Instances)
	// Neither no output nor "null" may pass for an empty group, or every job would be failed.
	if err != nil || output[0] != '[' {
		return listing, fmt.Errorf(`%s list did not print a JSON array such as [{"id": "a", "state": "running", "address": "10.0.0.7:22"}]`, p.program)
	}
	if err := validate(listing.Instances); err != nil {
		return listing, fmt.Errorf("%s list: %w", p.program, err)
	}
	return listing, nil
}

// validate checks the ids and states that the program has printed.
func validate(instances []pool.Instance) error {
	states := []pool.State{pool.StateCreating, pool.StateRunning, pool.StateDeleting}
	seen := map[string]bool{}
	for _, each := range instances {
		if each.ID == "" || strings.HasPrefix(each.ID, "-") || seen[each.ID] {
			return fmt.Errorf("the id %.80q is empty, is given twice, or would pass for a flag", each.ID)
		}
		if !slices.Contains(states, each.State) {
			return fmt.Errorf("the state of %.80q is %.40q, not creating, running or deleting", each.ID, each.State)
		}
		seen[each.ID] = true
	}
	return nil
}

// Create implements pool.Provider.
func (p *Provider) Create(ctx context.Context, count int) error {
	_, err := Run(ctx, nil, p.program, "create", strconv.Itoa(count))
	return err
}

// Delete implements pool.Provider.
func (p *Provider) Delete(ctx context.Context, ids []string) error {
	_, err := Run(ctx, nil, p.program, append([]string{"delete"}, ids...)...)
	return err
}

// Run runs a program with env added to the manager's environment, and returns its output.
// Its error has the end of the program's output, and of its arguments only the first, since the others may be secrets.
func Run(ctx context.Context, env []string, program string, args ...string) ([]byte, error) {
	// Files, unlike pipes, outlast this process: a manager's exit must not cut a creation short.
	stdout, errOut := unlinkedTempFile()
	stderr, errErr := unlinkedTempFile()
	defer stdout.Close()
	defer stderr.Close()
	if err := errors.Join(errOut, errErr); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout = stdout
	cmd.Stderr = stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Run(); err != nil {
		message := readTail(stderr)
		if len(message) == 0 {
			message = readTail(stdout)
		}
		return nil, fmt.Errorf("%s %s: %w: %q", filepath.Base(program), args[0], cmp.Or(ctx.Err(), err), message)
	}
	output, err := io.ReadAll(io.NewSectionReader(stdout, 0, maxOutput+1))
	if len(output) > maxOutput {
		err = fmt.Errorf("%s %s printed more than %d MiB", filepath.Base(program), args[0], maxOutput>>20)
	}
	return output, err
}

// unlinkedTempFile returns a file without a name, so that nothing is left behind.
func unlinkedTempFile() (*os.File, error) {
	file, err := os.CreateTemp("", "berth-provider")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// readTail returns the end of a file.
func readTail(file *os.File) []byte {
	const limit = 500
	size, _ := file.Seek(0, io.SeekEnd)
	text, _ := io.ReadAll(io.NewSectionReader(file, max(size-limit, 0), limit))
	return bytes.TrimSpace(text)
}
