package dockermachine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/berth-ci/berth/internal/pool"
)

// Delete implements pool.Provider.
func (p *Provider) Delete(ctx context.Context, ids []string) error {
	return inParallel(ids, func(name string) error { return p.remove(ctx, name) })
}

// remove deletes one machine. It drops it from the store by force only on the last attempt, since the cloud may then keep it.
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
	delete(p.removalAttempts, name)
	delete(p.endReasons, name)
	return err
}

// beginRemoval counts an attempt to remove the machine, unless one is under way, and has it listed as deleting from now on.
func (p *Provider) beginRemoval(name string) (underWay, lastAttempt bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.busy[name] == pool.StateDeleting {
		return true, false
	}
	p.busy[name] = pool.StateDeleting
	p.removalAttempts[name]++
	p.endReasons[name] = cmp.Or(p.endReasons[name], "it is being removed")
	return false, p.removalAttempts[name] > p.settings.MaxRemovalAttempts
}
