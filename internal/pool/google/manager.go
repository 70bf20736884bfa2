package google

import (
	"context"

	"google.golang.org/api/compute/v1"

	"github.com/berth-ci/berth/internal/config"
)

// manager hides that the API has every call twice: for a group in a zone, and for one in a region.
type manager struct {
	service  *compute.Service
	settings config.PluginConfig
}

func (m manager) members(ctx context.Context) (members []*compute.ManagedInstance, err error) {
	if s := m.settings; s.Zone != "" {
		err = m.service.InstanceGroupManagers.ListManagedInstances(s.Project, s.Zone, s.Name).Pages(ctx, func(page *compute.InstanceGroupManagersListManagedInstancesResponse) error {
			members = append(members, page.ManagedInstances...)
			return nil
		})
	} else {
		err = m.service.RegionInstanceGroupManagers.ListManagedInstances(s.Project, s.Region, s.Name).Pages(ctx, func(page *compute.RegionInstanceGroupManagersListInstancesResponse) error {
			members = append(members, page.ManagedInstances...)
			return nil
		})
	}
	return members, err
}

func (m manager) create(ctx context.Context, configs []*compute.PerInstanceConfig) (*compute.Operation, error) {
	s := m.settings
	if s.Zone != "" {
		request := &compute.InstanceGroupManagersCreateInstancesRequest{Instances: configs}
		return m.service.InstanceGroupManagers.CreateInstances(s.Project, s.Zone, s.Name, request).Context(ctx).Do()
	}
	request := &compute.RegionInstanceGroupManagersCreateInstancesRequest{Instances: configs}
	return m.service.RegionInstanceGroupManagers.CreateInstances(s.Project, s.Region, s.Name, request).Context(ctx).Do()
}

// delete passes over machines that are going or gone, which would otherwise fail the whole request.
func (m manager) delete(ctx context.Context, urls []string) (*compute.Operation, error) {
	s := m.settings
	if s.Zone != "" {
		request := &compute.InstanceGroupManagersDeleteInstancesRequest{Instances: urls, SkipInstancesOnValidationError: true}
		return m.service.InstanceGroupManagers.DeleteInstances(s.Project, s.Zone, s.Name, request).Context(ctx).Do()
	}
	request := &compute.RegionInstanceGroupManagersDeleteInstancesRequest{Instances: urls, SkipInstancesOnValidationError: true}
	return m.service.RegionInstanceGroupManagers.DeleteInstances(s.Project, s.Region, s.Name, request).Context(ctx).Do()
}
