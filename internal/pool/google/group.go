// Package google is the provider for a managed instance group, in a zone or a region.
package google

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pool"
)

// mostAtOnce is the API's limit for one creation or deletion.
const mostAtOnce = 1000

// Group implements pool.Provider, pool.KeyDeliverer, pool.PendingCanceler and pool.Auditor.
type Group struct {
	api api
	// path is the group's, below the project.
	path, name string
	log        *slog.Logger
	// blind warns of a role that may not read operations.
	blind sync.Once

	mu sync.Mutex
	// addresses remembers the internal and the external one of each running machine, which take a call each.
	addresses map[string][2]string
}

// Open makes no call to Compute Engine.
func Open(ctx context.Context, settings config.PluginConfig, log *slog.Logger) (*Group, error) {
	client, err := authorizedClient(context.WithoutCancel(ctx), settings.CredentialsFile) // its tokens are fetched long after this call
	if err != nil {
		return nil, err
	}
	return newGroup(client, computeURL, settings, log), nil
}

func newGroup(client *http.Client, endpoint string, settings config.PluginConfig, log *slog.Logger) *Group {
	place := "zones/" + url.PathEscape(settings.Zone)
	if settings.Zone == "" {
		place = "regions/" + url.PathEscape(settings.Region)
	}
	return &Group{
		api:  api{client, endpoint + "/projects/" + url.PathEscape(settings.Project)},
		path: place + "/instanceGroupManagers/" + url.PathEscape(settings.Name), name: settings.Name, log: log,
	}
}

// An id is "zone/name/number". The group makes a preempted machine anew under its old name.
func idOf(m member) string {
	return path.Base(path.Dir(path.Dir(m.Instance))) + "/" + path.Base(m.Instance) + "/" + m.ID
}

func pathOf(id string) string {
	zone, name, _ := strings.Cut(path.Dir(id), "/")
	return path.Join("zones", zone, "instances", name)
}

func (g *Group) members(ctx context.Context) (members []member, err error) {
	for query := ""; ; {
		page, err := call[memberPage](ctx, g.api, http.MethodPost, g.path+"/listManagedInstances"+query, nil)
		if members = append(members, page.ManagedInstances...); err != nil || page.NextPageToken == "" {
			return members, err
		}
		query = "?pageToken=" + url.QueryEscape(page.NextPageToken)
	}
}

// List implements pool.Provider.
func (g *Group) List(ctx context.Context) (listing pool.Listing, err error) {
	members, err := g.members(ctx)
	if err != nil {
		return listing, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	known := g.addresses
	g.addresses = map[string][2]string{}
	for _, member := range members {
		instance := pool.Instance{ID: idOf(member), State: stateOf(member), Reason: strings.ToLower(member.InstanceStatus + ", " + member.CurrentAction)}
		if member.InstanceStatus == "" { // it does not exist yet, or no longer
			if member.isPending() {
				listing.Pending++
				listing.Stalled = cmp.Or(listing.Stalled, member.LastAttempt.Errors.first())
			}
			continue
		}
		if instance.State == pool.StateRunning {
			addresses, found := known[instance.ID]
			if !found {
				addresses, found, err = g.lookUp(ctx, instance.ID)
			}
			if err != nil {
				maps.Copy(g.addresses, known)
				return listing, err
			}
			if instance.Address, instance.ExternalAddress = addresses[0], addresses[1]; found {
				g.addresses[instance.ID] = addresses
			}
		}
		listing.Instances = append(listing.Instances, instance)
	}
	return listing, nil
}

func stateOf(member member) pool.State {
	switch {
	case slices.Contains([]string{"DELETING", "ABANDONING"}, member.CurrentAction),
		slices.Contains([]string{"STOPPING", "STOPPED", "TERMINATED", "SUSPENDING", "SUSPENDED", "DEPROVISIONING"}, member.InstanceStatus):
		return pool.StateDeleting
	case member.InstanceStatus == "RUNNING":
		return pool.StateRunning
	}
	return pool.StateCreating
}

func (g *Group) instance(ctx context.Context, id string) (instance, error) {
	return call[instance](ctx, g.api, http.MethodGet, pathOf(id), nil)
}

func (g *Group) lookUp(ctx context.Context, id string) (addresses [2]string, found bool, err error) {
	instance, err := g.instance(ctx, id)
	if statusOf(err) == http.StatusNotFound {
		return addresses, false, nil // the next listing will lack it
	}
	if err != nil || len(instance.NetworkInterfaces) == 0 {
		return addresses, false, err
	}
	first := instance.NetworkInterfaces[0]
	if addresses[0] = first.NetworkIP; len(first.AccessConfigs) > 0 {
		addresses[1] = first.AccessConfigs[0].NatIP
	}
	return addresses, true, nil
}

// Create implements pool.Provider. It adds machines by name: setting a size could undo what another manager has just added.
func (g *Group) Create(ctx context.Context, count int) error {
	machines := make([]named, count)
	for i := range machines {
		machines[i].Name = fmt.Sprintf("%.50s-%.12s", g.name, strings.ToLower(rand.Text()))
	}
	for batch := range slices.Chunk(machines, mostAtOnce) {
		if err := g.change(ctx, g.path+"/createInstances", creation{batch}); err != nil {
			return err
		}
	}
	return nil
}

// Delete implements pool.Provider.
func (g *Group) Delete(ctx context.Context, ids []string) error {
	paths := make([]string, len(ids))
	for i, id := range ids {
		paths[i] = pathOf(id)
	}
	return g.deleteMembers(ctx, paths)
}

// CancelPending implements pool.PendingCanceler. The group would keep trying for each, in a zone that may have no stock.
func (g *Group) CancelPending(ctx context.Context) error {
	members, err := g.members(ctx)
	if err != nil {
		return err
	}
	var paths, names []string
	for _, member := range members {
		switch {
		case !member.isPending():
		case member.Instance == "":
			names = append(names, member.Name)
		default:
			paths = append(paths, pathOf(idOf(member)))
		}
	}
	return errors.Join(g.deleteMembers(ctx, paths), g.deleteMembers(ctx, names))
}

// deleteMembers takes paths or names. The API refuses a mix.
func (g *Group) deleteMembers(ctx context.Context, members []string) (err error) {
	for batch := range slices.Chunk(members, mostAtOnce) {
		err = errors.Join(err, g.change(ctx, g.path+"/deleteInstances", deletion{Instances: batch, SkipInvalid: true}))
	}
	return err
}

// DeliverKey implements pool.KeyDeliverer. The machine's guest agent takes the key from its metadata within seconds.
func (g *Group) DeliverKey(ctx context.Context, id, user, authorizedKey string) error {
	instance, err := g.instance(ctx, id)
	if err != nil {
		return err
	}
	// Setting replaces all items. The fingerprint makes it fail if another manager was quicker.
	metadata, line := instance.Metadata, user+":"+authorizedKey+" berth"
	at := slices.IndexFunc(metadata.Items, func(item metadataItem) bool { return item.Key == "ssh-keys" })
	if at < 0 {
		at, metadata.Items = len(metadata.Items), append(metadata.Items, metadataItem{Key: "ssh-keys"})
	}
	keys := &metadata.Items[at].Value
	if strings.Contains(*keys, line) {
		return nil
	}
	*keys = strings.TrimSpace(strings.TrimSpace(*keys) + "\n" + line)
	return g.change(ctx, pathOf(id)+"/setMetadata", metadata)
}
