// Package dockermachine is the provider of the docker+machine executor. It works the docker-machine program, whose store is its only record.
package dockermachine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/pool/command"
)

const (
	program = "docker-machine"
	// reachedFile is in a machine's folder once a manager has got through to it.
	reachedFile = ".berth-reached"
)

// Provider implements pool.Provider.
type Provider struct {
	settings config.Machine
	store    string
	// template has a %s. gitlab-runner's names begin otherwise, so neither runner touches the other's machines.
	template string
	ours     *regexp.Regexp

	// firstUse is held while docker-machine may be making the store's certificates, which two at once would spoil.
	firstUse  sync.Mutex
	certified bool

	mu       sync.Mutex
	busy     map[string]pool.State
	removals map[string]int
	// ended says why a machine is known not to run.
	ended map[string]string
}

// Store returns the folder in which docker-machine keeps its machines and their keys.
func Store() string {
	home, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv("MACHINE_STORAGE_PATH"), filepath.Join(home, ".docker", "machine"))
}

// Open finds the program.
func Open(settings config.Machine, owner job.Owner) (*Provider, error) {
	if _, err := exec.LookPath(program); err != nil {
		return nil, fmt.Errorf("the docker+machine executor needs the docker-machine program: %w", err)
	}
	template := "berth-" + string(owner) + "-" + settings.Name
	pattern := strings.Replace(regexp.QuoteMeta(template), "%s", `\d+-[0-9a-f]{8}`, 1)
	return &Provider{
		settings: settings,
		store:    Store(),
		template: template,
		ours:     regexp.MustCompile("^" + pattern + "$"),
		busy:     map[string]pool.State{},
		removals: map[string]int{},
		ended:    map[string]string{},
	}, nil
}

// run keeps docker-machine from sending reports of its errors to a third party.
func run(ctx context.Context, args ...string) (string, error) {
	const reportingToken = "MACHINE_BUGSNAG_API_TOKEN"
	env := []string{reportingToken + "=" + cmp.Or(os.Getenv(reportingToken), "no-report")}
	output, err := command.Run(ctx, env, program, args...)
	return strings.TrimSpace(string(output)), err
}

func (p *Provider) folder(name string, below ...string) string {
	return filepath.Join(append([]string{p.store, "machines", name}, below...)...)
}

// List implements pool.Provider.
func (p *Provider) List(context.Context) (listing pool.Listing, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	entries, err := os.ReadDir(p.folder(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return listing, err
	}
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() || !p.ours.MatchString(name) {
			continue
		}
		instance := pool.Instance{
			ID:        name,
			State:     cmp.Or(p.busy[name], pool.StateRunning),
			Reason:    p.ended[name],
			Untouched: isMissing(p.folder(name, reachedFile)),
		}
		if instance.Reason != "" {
			instance.State = pool.StateDeleting
		}
		listing.Instances = append(listing.Instances, instance)
	}
	return listing, nil
}

// isMissing reports whether it is certain that the file does not exist.
func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (p *Provider) mark(name string, state pool.State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy[name] = state
}

// clearBusy notes that no command runs for the machine any more.
func (p *Provider) clearBusy(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.busy, name)
}

func inParallel(names []string, work func(name string) error) error {
	var workers sync.WaitGroup
	errs := make([]error, len(names))
	for i, name := range names {
		workers.Go(func() { errs[i] = work(name) })
	}
	workers.Wait()
	return errors.Join(errs...)
}

// Create implements pool.Provider.
func (p *Provider) Create(ctx context.Context, count int) error {
	names := make([]string, count)
	for i := range names {
		suffix := make([]byte, 4)
		_, _ = rand.Read(suffix)
		names[i] = strings.Replace(p.template, "%s", fmt.Sprintf("%d-%x", time.Now().Unix(), suffix), 1)
	}
	return inParallel(names, func(name string) error { return p.create(ctx, name) })
}

func (p *Provider) create(ctx context.Context, name string) error {
	unlock := p.lockIfFirstUse()
	defer unlock()
	p.mark(name, pool.StateCreating)
	defer p.clearBusy(name)
	_, err := run(ctx, p.createArgs(name)...)
	if err == nil {
		return nil
	}
	// The cloud may have made the machine nonetheless.
	cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Minute)
	defer cancel()
	removeErr := p.remove(cleanupCtx, name)
	return errors.Join(p.redact(err), removeErr)
}

// lockIfFirstUse makes other creations wait for this one, if the store has no certificates yet.
func (p *Provider) lockIfFirstUse() (unlock func()) {
	p.firstUse.Lock()
	_, err := os.Stat(filepath.Join(p.store, "certs", "key.pem"))
	if err == nil || p.certified {
		p.firstUse.Unlock()
		return func() {}
	}
	return func() {
		p.certified = true
		p.firstUse.Unlock()
	}
}

func (p *Provider) createArgs(name string) []string {
	args := []string{"create", "--driver", p.settings.Driver}
	for _, option := range p.settings.Options {
		args = append(args, "--"+option)
	}
	for _, option := range p.settings.OptionsWithName {
		args = append(args, "--"+strings.ReplaceAll(option, "%s", name))
	}
	return append(args, name)
}

// redact hides the options that hold keys, which a driver's complaint may quote.
func (p *Provider) redact(err error) error {
	text := err.Error()
	for _, option := range slices.Concat(p.settings.Options, p.settings.OptionsWithName) {
		if name, value, _ := strings.Cut(option, "="); value != "" && config.LooksSecret(name) {
			text = strings.ReplaceAll(text, value, "[MASKED]")
		}
	}
	return errors.New(text)
}

// Delete implements pool.Provider.
func (p *Provider) Delete(ctx context.Context, ids []string) error {
	return inParallel(ids, func(name string) error { return p.remove(ctx, name) })
}

// remove drops a machine from the store by force only once the attempts are spent, since the cloud may then keep it.
func (p *Provider) remove(ctx context.Context, name string) error {
	if isMissing(p.folder(name, "config.json")) { // docker-machine writes that before it calls the cloud
		return os.RemoveAll(p.folder(name))
	}
	underWay, lastAttempt := p.beginRemoval(name)
	if underWay {
		return nil
	}
	defer p.clearBusy(name)

	stopCtx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, _ = run(stopCtx, "stop", name) // it only lets the machine shut down in order
	_, err := run(ctx, "rm", "-y", name)
	if err != nil && !lastAttempt {
		return p.redact(err)
	}
	if err != nil {
		_, _ = run(ctx, "rm", "-f", name)
		err = fmt.Errorf("%s was dropped from the store, and may have to be deleted in the cloud by hand: %w", name, p.redact(err))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.removals, name)
	delete(p.ended, name)
	return err
}

// beginRemoval counts an attempt to remove the machine, and has it listed as deleting from now on.
func (p *Provider) beginRemoval(name string) (underWay, lastAttempt bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	underWay = p.busy[name] == pool.StateDeleting
	p.busy[name] = pool.StateDeleting
	p.removals[name]++
	p.ended[name] = cmp.Or(p.ended[name], "it is being removed")
	return underWay, p.removals[name] > p.settings.MaxRemovalAttempts
}

// Daemon returns the address of a machine's Docker daemon, and the folder with the certificates for it.
func (p *Provider) Daemon(ctx context.Context, name string) (host, certificates string, err error) {
	if _, err := run(ctx, "config", name); err != nil {
		return "", "", p.redact(err)
	}
	host, err = run(ctx, "url", name)
	if err != nil {
		return "", "", p.redact(err)
	}
	certificates, err = run(ctx, "inspect", name, "-f", "{{.HostOptions.AuthOptions.StorePath}}")
	if err != nil {
		return "", "", p.redact(err)
	}
	err = os.WriteFile(p.folder(name, reachedFile), nil, 0o600)
	return host, certificates, err
}

// Probe asks the cloud about a machine that does not answer, since the store knows nothing of one that was taken back.
// If it is stopped or gone, it is listed as deleting from then on.
func (p *Provider) Probe(ctx context.Context, name string) {
	status, err := run(ctx, "status", name)
	if !hasEnded(status, err) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended[name] = "docker-machine status says " + cmp.Or(status, "that it does not exist")
}
