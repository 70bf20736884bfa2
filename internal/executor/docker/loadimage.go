package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
)

const loadTimeout = 10 * time.Minute

// pullOrLoad gets the agent's image onto the daemon. Given a cache, there are two ways, and it tries both: the daemon pulls
// the image, or the manager downloads it and loads it into the daemon.
//
// The manager goes first for Docker Hub, whose limit on pulls a fleet behind one address shares. Any other registry may be nearer
// to the machines, so they go first until the manager has had to download the image.
func (p puller) pullOrLoad(ctx context.Context, wanted job.Container, cache *registry.Cache) (image.InspectResponse, error) {
	if cache == nil {
		return p.ensureImage(ctx, wanted)
	}
	for _, name := range []string{wanted.Image, registry.LoadedName(wanted.Image)} {
		if found, err := p.inspectLocal(ctx, name, nil); !errors.Is(err, errImageMissing) {
			return found, err
		}
	}
	pull := func() (image.InspectResponse, error) { return p.ensureImage(ctx, wanted) }
	if slices.Contains(wanted.PullPolicies, "never") {
		return pull()
	}
	send := func() (image.InspectResponse, error) { return p.loadFromCache(ctx, wanted.Image, cache) }
	first, second := pull, send
	if registry.IsOnDockerHub(wanted.Image) || cache.Has(wanted.Image, p.daemon.architecture) {
		first, second = send, pull
	}
	found, errFirst := first()
	if errFirst == nil || ctx.Err() != nil {
		return found, errFirst
	}
	p.logLine(fmt.Sprintf("Trying another way to get the agent's image, as %v", errFirst))
	found, err := second()
	if err != nil {
		return found, fmt.Errorf("%w; and %w", errFirst, err)
	}
	return found, nil
}

// loadFromCache downloads the image on the manager, unless the cache has it, and loads it into the daemon.
func (p puller) loadFromCache(ctx context.Context, name string, cache *registry.Cache) (found image.InspectResponse, err error) {
	archive, err := cache.Get(ctx, name, p.daemon.architecture, p.keychain)
	if err != nil {
		return found, fmt.Errorf("the manager cannot download the image %q for %s: %w", name, p.daemon.architecture, err)
	}
	content := archive.Reader()
	p.logLine(fmt.Sprintf("Sending %s (%s)...", name, units.HumanSize(float64(content.Size()))))
	if err := p.daemon.load(ctx, content); err != nil {
		return found, fmt.Errorf("the daemon cannot load the image %q: %w", name, err)
	}
	return p.inspectLocal(ctx, registry.LoadedName(name), nil)
}

// load does what `docker load` does. The daemon reports a failure in the body of a 200.
func (d *daemon) load(ctx context.Context, archive io.Reader) error {
	ctx, cancel := d.callContext(ctx, loadTimeout)
	defer cancel()
	response, err := d.ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err != nil {
		return err
	}
	defer response.Close()
	messages := json.NewDecoder(response)
	for {
		var message jsonstream.Message
		err := messages.Decode(&message)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.Error != nil:
			return message.Error
		}
	}
}
