// Package azure is the provider for a virtual machine scale set with uniform orchestration.
package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/berth-ci/berth/internal/config"
)

// ScaleSet implements pool.Provider and pool.Auditor.
type ScaleSet struct {
	api  api
	name string
	log  *slog.Logger
	// isSupported is set once the scale set is known to be of a kind that Berth can use.
	isSupported atomic.Bool
	// resizing is held by the one call that reads and raises the capacity.
	resizing chan struct{}

	mu sync.Mutex
	// addresses caches those of each running machine, by its id.
	addresses map[string]addresses
	// orders are the calls of Create that Azure has not been told of yet.
	orders []*order
	// deletions are accepted, and not known to be done.
	deletions []*operation
}

// Open returns the scale set that the settings name, with the identity that Microsoft's tools would find. It makes no call.
func Open(settings config.PluginConfig, log *slog.Logger) (*ScaleSet, error) {
	if settings.Name == "" || settings.SubscriptionID == "" || settings.ResourceGroupName == "" {
		return nil, errors.New("plugin_config needs name, subscription_id and resource_group_name")
	}
	credential, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, fmt.Errorf("finding Azure's credentials: %w", err)
	}
	return New(settings, credential, nil, log), nil
}

// New is Open with a given identity and transport. A nil transport is the default one.
func New(settings config.PluginConfig, credential azcore.TokenCredential, transport policy.Transporter, log *slog.Logger) *ScaleSet {
	endpoint := strings.TrimSuffix(cmp.Or(settings.Endpoint, publicEndpoint), "/")
	path := fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Compute/virtualMachineScaleSets/%s",
		url.PathEscape(settings.SubscriptionID), url.PathEscape(settings.ResourceGroupName), url.PathEscape(settings.Name))
	return &ScaleSet{
		api:      api{pipeline: newPipeline(endpoint, credential, transport), url: endpoint + path},
		name:     settings.Name,
		log:      log,
		resizing: make(chan struct{}, 1),
	}
}

// model is the scale set's own settings.
type model struct {
	ETag       string
	SKU        sku
	Properties struct {
		OrchestrationMode string
		// Overprovision is on unless it is set.
		Overprovision *bool
		UpgradePolicy struct {
			Mode                     string
			AutomaticOSUpgradePolicy struct{ EnableAutomaticOSUpgrade bool }
		}
		AutomaticRepairsPolicy struct{ Enabled bool }
		VirtualMachineProfile  struct {
			StorageProfile struct{ OSDisk struct{ OSType string } }
		}
	}
}

type sku struct {
	Name     string `json:"name,omitempty"`
	Tier     string `json:"tier,omitempty"`
	Capacity *int   `json:"capacity"`
}

// readModel fails for a scale set that Berth cannot use. Azure allows 12 of these a minute, which is too few for each listing.
func (s *ScaleSet) readModel(ctx context.Context) (model, error) {
	current, err := get[model](ctx, s.api, s.api.url+"?"+computeVersion)
	switch {
	case err != nil:
		return current, err
	case strings.EqualFold(current.Properties.OrchestrationMode, "Flexible"):
		return current, fmt.Errorf("the scale set %s has flexible orchestration; create one with --orchestration-mode Uniform", s.name)
	case strings.EqualFold(current.Properties.VirtualMachineProfile.StorageProfile.OSDisk.OSType, "Windows"):
		return current, fmt.Errorf("the scale set %s runs Windows, which Berth does not support", s.name)
	case current.SKU.Capacity == nil:
		return current, fmt.Errorf("the scale set %s has no sku.capacity", s.name)
	}
	s.isSupported.Store(true)
	return current, nil
}

// Audit implements pool.Auditor.
func (s *ScaleSet) Audit(ctx context.Context) (warnings []string, err error) {
	current, err := s.readModel(ctx)
	if err != nil {
		return nil, err
	}
	warn := func(what, remedy string) {
		warnings = append(warnings, fmt.Sprintf("the scale set %s %s; %s", s.name, what, remedy))
	}
	settings := current.Properties
	if settings.Overprovision == nil || *settings.Overprovision {
		warn("makes extra machines and deletes them again, even if they have jobs", "set its overprovision to false")
	}
	if mode := settings.UpgradePolicy.Mode; mode != "" && !strings.EqualFold(mode, "Manual") {
		warn("restarts machines that have jobs when its model changes", "set its upgradePolicy.mode to Manual")
	}
	if settings.UpgradePolicy.AutomaticOSUpgradePolicy.EnableAutomaticOSUpgrade {
		warn("reimages machines that have jobs when its image has a new version", "set its upgradePolicy.automaticOSUpgradePolicy.enableAutomaticOSUpgrade to false")
	}
	if settings.AutomaticRepairsPolicy.Enabled {
		warn("replaces machines that have jobs when its health probe fails", "set its automaticRepairsPolicy.enabled to false")
	}
	return warnings, nil
}
