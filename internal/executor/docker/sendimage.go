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

// provideOrSend is provide for the agent's image. Given a cache, the manager can also get the image itself, and send it to the daemon.
//
// The manager goes first for Docker Hub, whose limit on pulls a fleet behind one address shares. Any other registry may be nearer
// to the machines, so they go first until the manager has had to step in.
func (p puller) provideOrSend(ctx context.Context, wanted job.Container, cache *registry.Cache) (image.InspectResponse, error) {
	if cache == nil {
		return p.provide(ctx, wanted)
	}
	for _, name := range []string{wanted.Image, registry.LoadedName(wanted.Image)} {
		if found, err := p.local(ctx, name, nil); !errors.Is(err, errAbsent) {
			return found, err
		}
	}
	pull := func() (image.InspectResponse, error) { return p.provide(ctx, wanted) }
	if slices.Contains(wanted.PullPolicies, "never") {
		return pull()
	}
	send := func() (image.InspectResponse, error) { return p.send(ctx, wanted.Image, cache) }
	first, second := pull, send
	if registry.IsOnDockerHub(wanted.Image) || cache.Has(wanted.Image, p.daemon.architecture) {
		first, second = send, pull
	}
	found, errFirst := first()
	if errFirst == nil || ctx.Err() != nil {
		return found, errFirst
	}
	p.say(fmt.Sprintf("Trying another way to get the agent's image, as %v", errFirst))
	found, err := second()
	if err != nil {
		return found, fmt.Errorf("%w; and %w", errFirst, err)
	}
	return found, nil
}

func (p puller) send(ctx context.Context, name string, cache *registry.Cache) (found image.InspectResponse, err error) {
	archive, err := cache.Get(ctx, name, p.daemon.architecture, p.keychain)
	if err != nil {
		return found, fmt.Errorf("the manager cannot download the image %q for %s: %w", name, p.daemon.architecture, err)
	}
	content := archive.Reader()
	p.say(fmt.Sprintf("Sending %s (%s)...", name, units.HumanSize(float64(content.Size()))))
	if err := p.daemon.load(ctx, content); err != nil {
		return found, fmt.Errorf("the daemon cannot load the image %q: %w", name, err)
	}
	return p.local(ctx, registry.LoadedName(name), nil)
}

// load is `docker load`, whose failures come in the body of a 200.
func (d *daemon) load(ctx context.Context, archive io.Reader) error {
	ctx, cancel := d.within(ctx, loadTimeout)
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
