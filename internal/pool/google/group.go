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

// maxBatchSize is the most machines that the API takes in one creation or deletion.
const maxBatchSize = 1000

// Group is a managed instance group. It implements pool.Provider, pool.KeyDeliverer, pool.PendingCanceler and pool.Auditor.
type Group struct {
	api api
	// path is the group's, below the project.
	path, name string
	log        *slog.Logger
	// warnOnce limits the warning about a role that may not read operations.
	warnOnce sync.Once

	mu sync.Mutex
	// addresses caches those of each running machine, since each takes a call to look up.
	addresses map[string]addresses
}

// addresses are a machine's IP addresses. It may have no external one.
type addresses struct{ internal, external string }

// Open returns the group that the settings name. It finds credentials, and makes no call to Compute Engine.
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
		api:  api{client: client, url: endpoint + "/projects/" + url.PathEscape(settings.Project)},
		path: place + "/instanceGroupManagers/" + url.PathEscape(settings.Name),
		name: settings.Name,
		log:  log,
	}
}

// idOf returns "zone/name/number". The number is needed since the group recreates a preempted machine under its old name.
func idOf(m member) string {
	zone := path.Base(path.Dir(path.Dir(m.Instance))) // of ".../zones/ZONE/instances/NAME"
	name := path.Base(m.Instance)
	return zone + "/" + name + "/" + m.ID
}

// pathOf returns the path of the instance with that id, below the project.
func pathOf(id string) string {
	zone, name, _ := strings.Cut(path.Dir(id), "/")
	return path.Join("zones", zone, "instances", name)
}

// members returns every page of the group's members.
func (g *Group) members(ctx context.Context) ([]member, error) {
	var members []member
	query := ""
	for {
		page, err := call[memberPage](ctx, g.api, http.MethodPost, g.path+"/listManagedInstances"+query, nil)
		if err != nil {
			return nil, err
		}
		members = append(members, page.ManagedInstances...)
		if page.NextPageToken == "" {
			return members, nil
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
	for _, member := range members {
		switch {
		case member.isPending():
			listing.Pending++
			listing.Stalled = cmp.Or(listing.Stalled, member.LastAttempt.Errors.first())
		case member.InstanceStatus == "":
			// It no longer exists.
		default:
			listing.Instances = append(listing.Instances, pool.Instance{
				ID:     idOf(member),
				State:  stateOf(member),
				Reason: strings.ToLower(member.InstanceStatus + ", " + member.CurrentAction),
			})
		}
	}
	err = g.fillAddresses(ctx, listing.Instances)
	return listing, err
}

// fillAddresses sets the addresses of the instances that run, and forgets those of all other machines.
func (g *Group) fillAddresses(ctx context.Context, instances []pool.Instance) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	cached := g.addresses
	g.addresses = map[string]addresses{}
	for i := range instances {
		instance := &instances[i]
		if instance.State != pool.StateRunning {
			continue
		}
		ips, found := cached[instance.ID]
		if !found {
			var err error
			ips, found, err = g.lookUpAddresses(ctx, instance.ID)
			if err != nil {
				maps.Copy(g.addresses, cached)
				return err
			}
		}
		if found {
			g.addresses[instance.ID] = ips
			instance.Address = ips.internal
			instance.ExternalAddress = ips.external
		}
	}
	return nil
}

func stateOf(member member) pool.State {
	switch member.CurrentAction {
	case "DELETING", "ABANDONING":
		return pool.StateDeleting
	}
	switch member.InstanceStatus {
	case "STOPPING", "STOPPED", "TERMINATED", "SUSPENDING", "SUSPENDED", "DEPROVISIONING":
		return pool.StateDeleting
	case "RUNNING":
		return pool.StateRunning
	default:
		return pool.StateCreating
	}
}

func (g *Group) instance(ctx context.Context, id string) (instance, error) {
	return call[instance](ctx, g.api, http.MethodGet, pathOf(id), nil)
}

// lookUpAddresses asks for a machine's addresses. They are not found if it has gone, or has no network interface yet.
func (g *Group) lookUpAddresses(ctx context.Context, id string) (ips addresses, found bool, err error) {
	instance, err := g.instance(ctx, id)
	if statusOf(err) == http.StatusNotFound {
		return ips, false, nil // the next listing will lack it
	}
	if err != nil || len(instance.NetworkInterfaces) == 0 {
		return ips, false, err
	}
	first := instance.NetworkInterfaces[0]
	ips.internal = first.NetworkIP
	if len(first.AccessConfigs) > 0 {
		ips.external = first.AccessConfigs[0].NatIP
	}
	return ips, true, nil
}

// Create implements pool.Provider. It adds machines by name: setting a size could undo what another manager has just added.
func (g *Group) Create(ctx context.Context, count int) error {
	machines := make([]namedInstance, count)
	for i := range machines {
		machines[i].Name = fmt.Sprintf("%.50s-%.12s", g.name, strings.ToLower(rand.Text()))
	}
	for batch := range slices.Chunk(machines, maxBatchSize) {
		if err := g.change(ctx, g.path+"/createInstances", createRequest{batch}); err != nil {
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
	pathsErr := g.deleteMembers(ctx, paths)
	namesErr := g.deleteMembers(ctx, names)
	return errors.Join(pathsErr, namesErr)
}

// deleteMembers deletes members that are given either all by path or all by name. The API refuses a mix.
func (g *Group) deleteMembers(ctx context.Context, members []string) (err error) {
	for batch := range slices.Chunk(members, maxBatchSize) {
		err = errors.Join(err, g.change(ctx, g.path+"/deleteInstances", deleteRequest{Instances: batch, SkipInvalid: true}))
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
	metadata := instance.Metadata
	line := user + ":" + authorizedKey + " berth"
	at := slices.IndexFunc(metadata.Items, func(item metadataItem) bool { return item.Key == "ssh-keys" })
	if at < 0 {
		at = len(metadata.Items)
		metadata.Items = append(metadata.Items, metadataItem{Key: "ssh-keys"})
	}
	keys := &metadata.Items[at].Value
	if strings.Contains(*keys, line) {
		return nil
	}
	*keys = strings.TrimSpace(strings.TrimSpace(*keys) + "\n" + line)
	return g.change(ctx, pathOf(id)+"/setMetadata", metadata)
}
