// Package google is the provider for a managed instance group, in a zone or a region.
package google

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pool"
)

// mostAtOnce is the API's limit for one creation or deletion.
const mostAtOnce = 1000

// Group implements pool.Provider and pool.KeyDeliverer.
type Group struct {
	manager
	mu sync.Mutex
	// addresses remembers the internal and the external one of each running machine, which take a call each.
	addresses map[string][2]string
}

// Open finds credentials where Google's tools do, unless the settings name a file.
func Open(ctx context.Context, settings config.PluginConfig, options ...option.ClientOption) (*Group, error) {
	if settings.CredentialsFile != "" {
		kind, err := credentialsType(settings.CredentialsFile)
		if err != nil {
			return nil, fmt.Errorf("plugin_config.credentials_file: %w", err)
		}
		options = append(options, option.WithAuthCredentialsFile(kind, settings.CredentialsFile))
	}
	service, err := compute.NewService(context.WithoutCancel(ctx), options...) // its tokens are fetched long after this call
	if err != nil {
		return nil, fmt.Errorf("finding Google's credentials, which plugin_config.credentials_file can name: %w", err)
	}
	return &Group{manager: manager{service, settings}}, nil
}

func credentialsType(file string) (option.CredentialsType, error) {
	var credentials struct{ Type option.CredentialsType }
	text, err := os.ReadFile(file)
	if err == nil && json.Unmarshal(text, &credentials) != nil {
		err = errors.New("it is not JSON")
	}
	return credentials.Type, err
}

// An id is "zone/name/number". The group makes a preempted machine anew under its old name.
func idOf(member *compute.ManagedInstance) string {
	return fmt.Sprintf("%s/%s/%d", path.Base(path.Dir(path.Dir(member.Instance))), path.Base(member.Instance), member.Id)
}

func placeOf(id string) (zone, name string) {
	zone, name, _ = strings.Cut(path.Dir(id), "/")
	return zone, name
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
			if instance.State != pool.StateDeleting || member.CurrentAction == "RECREATING" {
				listing.Pending++
				listing.Stalled = cmp.Or(listing.Stalled, lastFailure(member))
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

func stateOf(member *compute.ManagedInstance) pool.State {
	switch {
	case slices.Contains([]string{"DELETING", "ABANDONING"}, member.CurrentAction),
		slices.Contains([]string{"STOPPING", "STOPPED", "TERMINATED", "SUSPENDING", "SUSPENDED", "DEPROVISIONING"}, member.InstanceStatus):
		return pool.StateDeleting
	case member.InstanceStatus == "RUNNING":
		return pool.StateRunning
	}
	return pool.StateCreating
}

// lastFailure is the only word of a quota or a lack of stock: the group accepts any size, and keeps trying.
func lastFailure(member *compute.ManagedInstance) error {
	if member.LastAttempt == nil || member.LastAttempt.Errors == nil || len(member.LastAttempt.Errors.Errors) == 0 {
		return nil
	}
	failure := member.LastAttempt.Errors.Errors[0]
	return fmt.Errorf("%s: %s", failure.Code, failure.Message)
}

func (g *Group) instance(ctx context.Context, id string) (*compute.Instance, error) {
	zone, name := placeOf(id)
	return g.service.Instances.Get(g.settings.Project, zone, name).Context(ctx).Do()
}

func (g *Group) lookUp(ctx context.Context, id string) (addresses [2]string, found bool, err error) {
	instance, err := g.instance(ctx, id)
	if refusal, ok := errors.AsType[*googleapi.Error](err); ok && refusal.Code == http.StatusNotFound {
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
	configs := make([]*compute.PerInstanceConfig, count)
	for i := range configs {
		configs[i] = &compute.PerInstanceConfig{Name: fmt.Sprintf("%.50s-%.12s", g.settings.Name, strings.ToLower(rand.Text()))}
	}
	for batch := range slices.Chunk(configs, mostAtOnce) {
		if err := failureOf(g.create(ctx, batch)); err != nil {
			return err
		}
	}
	return nil
}

// Delete implements pool.Provider.
func (g *Group) Delete(ctx context.Context, ids []string) (failures error) {
	urls := make([]string, len(ids))
	for i, id := range ids {
		zone, name := placeOf(id)
		urls[i] = path.Join("zones", zone, "instances", name)
	}
	for batch := range slices.Chunk(urls, mostAtOnce) {
		failures = errors.Join(failures, failureOf(g.delete(ctx, batch)))
	}
	return failures
}

// failureOf does not wait for the operation: what goes wrong later shows in the listings.
func failureOf(operation *compute.Operation, err error) error {
	if err == nil && operation.Error != nil && len(operation.Error.Errors) > 0 {
		return fmt.Errorf("%s: %s", operation.Error.Errors[0].Code, operation.Error.Errors[0].Message)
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
	metadata, line := cmp.Or(instance.Metadata, &compute.Metadata{}), user+":"+authorizedKey+" berth"
	at := slices.IndexFunc(metadata.Items, func(item *compute.MetadataItems) bool { return item.Key == "ssh-keys" })
	if at < 0 {
		at, metadata.Items = len(metadata.Items), append(metadata.Items, &compute.MetadataItems{Key: "ssh-keys"})
	}
	keys := *cmp.Or(metadata.Items[at].Value, new(""))
	if strings.Contains(keys, line) {
		return nil
	}
	metadata.Items[at].Value = new(strings.TrimSpace(strings.TrimSpace(keys) + "\n" + line))
	zone, name := placeOf(id)
	return failureOf(g.service.Instances.SetMetadata(g.settings.Project, zone, name, metadata).Context(ctx).Do())
}
