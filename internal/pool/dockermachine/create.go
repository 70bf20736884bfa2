package dockermachine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/pool"
)

// Create implements pool.Provider.
func (p *Provider) Create(ctx context.Context, count int) error {
	names := make([]string, count)
	for i := range names {
		suffix := make([]byte, 4)
		_, _ = rand.Read(suffix)
		names[i] = strings.Replace(p.nameTemplate, "%s", fmt.Sprintf("%d-%x", time.Now().Unix(), suffix), 1)
	}
	return inParallel(names, func(name string) error { return p.create(ctx, name) })
}

// create creates one machine, and removes it again if that fails.
func (p *Provider) create(ctx context.Context, name string) error {
	unlock := p.lockIfFirstUse()
	defer unlock()
	p.setBusy(name, pool.StateCreating)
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
	p.firstUseMu.Lock()
	_, err := os.Stat(filepath.Join(p.store, "certs", "key.pem"))
	if err == nil || p.hasCertificates {
		p.firstUseMu.Unlock()
		return func() {}
	}
	return func() {
		p.hasCertificates = true
		p.firstUseMu.Unlock()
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
