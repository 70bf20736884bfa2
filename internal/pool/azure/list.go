package azure

import (
	"cmp"
	"context"
	"fmt"

	"github.com/berth-ci/berth/internal/pool"
)

func (s *ScaleSet) machines(ctx context.Context) ([]machine, error) {
	return getAll[machine](ctx, s.api, s.api.url+"/virtualMachines?$expand=instanceView&"+computeVersion)
}

// List implements pool.Provider. It reports none as pending: Azure lists a machine before it looks for hardware.
func (s *ScaleSet) List(ctx context.Context) (listing pool.Listing, err error) {
	if !s.isSupported.Load() {
		if _, err := s.readModel(ctx); err != nil {
			return listing, err
		}
	}
	machines, err := s.machines(ctx)
	if err != nil {
		return listing, err
	}
	s.mu.Lock()
	cached := s.addresses
	s.mu.Unlock()

	var (
		// byPath is looked up at most once, and only for a machine whose addresses are not complete.
		byPath  map[string]addresses
		running = map[string]addresses{}
	)
	for _, m := range machines {
		instance := pool.Instance{ID: m.poolID()}
		ips, hasRun := cached[instance.ID]
		instance.State, instance.Reason = m.state(hasRun)
		switch instance.State {
		case pool.StateRunning:
			if !ips.isComplete && byPath == nil {
				if byPath, err = s.lookUpAddresses(ctx); err != nil {
					return pool.Listing{}, fmt.Errorf("looking up the machines' addresses: %w", err)
				}
			}
			if !ips.isComplete {
				ips = byPath[pathKey(m.ID)]
			}
			running[instance.ID] = ips
			instance.Address = ips.private
			instance.ExternalAddress = ips.public
		case pool.StateDeleting:
			listing.Stalled = cmp.Or(listing.Stalled, m.allocationError())
		case pool.StateCreating:
		}
		listing.Instances = append(listing.Instances, instance)
	}
	s.mu.Lock()
	s.addresses = running
	s.mu.Unlock()
	s.pollDeletions(ctx)
	return listing, nil
}
