// Package aws is the provider for an Auto Scaling group.
package aws

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2instanceconnect"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pool"
)

// Group is an Auto Scaling group. It implements pool.Provider, pool.KeyDeliverer and pool.Auditor.
type Group struct {
	name    string
	scaling *autoscaling.Client
	connect *ec2instanceconnect.Client
	ec2     ec2Client
	log     *slog.Logger

	// resizeMu keeps a deletion from coming between the reading and the setting of the size.
	resizeMu sync.Mutex
}

// Open returns the group that the settings name. It finds credentials and the region where Amazon's tools do.
func Open(ctx context.Context, settings config.PluginConfig, log *slog.Logger) (*Group, error) {
	options := []func(*awsconfig.LoadOptions) error{
		awsconfig.WithRegion(settings.Region),
		awsconfig.WithSharedConfigProfile(settings.Profile),
		awsconfig.WithEC2IMDSRegion(),
	}
	if settings.ConfigFile != "" {
		options = append(options, awsconfig.WithSharedConfigFiles([]string{settings.ConfigFile}))
	}
	if settings.CredentialsFile != "" {
		options = append(options, awsconfig.WithSharedCredentialsFiles([]string{settings.CredentialsFile}))
	}
	awsConfig, err := awsconfig.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("finding the AWS account and its region, which plugin_config.region can name: %w", err)
	}
	return &Group{
		name:    settings.Name,
		scaling: autoscaling.NewFromConfig(awsConfig),
		connect: ec2instanceconnect.NewFromConfig(awsConfig),
		ec2:     newEC2(awsConfig),
		log:     log,
	}, nil
}

// describe returns the group's settings and members.
func (g *Group) describe(ctx context.Context) (*types.AutoScalingGroup, error) {
	// A page counts groups, and each has all of its instances.
	input := &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{g.name}}
	pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(g.scaling, input)
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		if len(page.AutoScalingGroups) > 0 {
			return &page.AutoScalingGroups[0], nil
		}
	}
	return nil, fmt.Errorf("there is no Auto Scaling group %q in %s", g.name, g.ec2.config.Region)
}

// List implements pool.Provider.
func (g *Group) List(ctx context.Context) (pool.Listing, error) {
	group, err := g.describe(ctx)
	if err != nil {
		return pool.Listing{}, err
	}
	var details map[string]instanceDetails
	if len(group.Instances) > 0 {
		details, err = g.ec2.describe(ctx, g.name)
		if err != nil {
			return pool.Listing{}, err
		}
	}
	listing := pool.Listing{Pending: capacityOf(group).pending()}
	for _, member := range group.Instances {
		id := aws.ToString(member.InstanceId)
		found := details[id]
		listing.Instances = append(listing.Instances, pool.Instance{
			ID:              id,
			State:           stateOf(member, found.State),
			Address:         found.PrivateIP,
			ExternalAddress: found.PublicIP,
			Reason:          found.Reason,
		})
	}
	if listing.Pending > 0 {
		listing.Stalled = g.launchError(ctx, group)
	}
	return listing, nil
}

// stateOf joins the group's view of a member with EC2's, which is empty for a very new one.
// EC2's is needed since the group takes minutes to notice that a spot instance was taken back.
func stateOf(member types.Instance, ec2State string) pool.State {
	stopped := ec2State != "" && ec2State != "pending" && ec2State != "running"
	switch {
	case isLeaving(member) || stopped:
		return pool.StateDeleting
	case ec2State == "running" && !strings.HasPrefix(string(member.LifecycleState), "Pending"):
		return pool.StateRunning
	default:
		return pool.StateCreating
	}
}

// Create implements pool.Provider. It raises the group's size as far as its maximum allows, and fails if that is not enough.
func (g *Group) Create(ctx context.Context, count int) error {
	g.resizeMu.Lock()
	defer g.resizeMu.Unlock()
	group, err := g.describe(ctx)
	if err != nil {
		return err
	}
	size := capacityOf(group)
	wanted := size.committed() + int32(count)*size.smallest
	if size.committed() < size.max {
		if err := g.resize(ctx, min(wanted, size.max)); err != nil {
			return err
		}
	}
	if wanted > size.max {
		return fmt.Errorf("the Auto Scaling group %s has a maximum size of %d; raise it, or lower max_instances", g.name, size.max)
	}
	return nil
}

func (g *Group) resize(ctx context.Context, desired int32) error {
	_, err := g.scaling.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{
		AutoScalingGroupName: &g.name,
		DesiredCapacity:      &desired,
		HonorCooldown:        new(false),
	})
	return err
}

// Delete implements pool.Provider.
func (g *Group) Delete(ctx context.Context, ids []string) (failures error) {
	g.resizeMu.Lock()
	defer g.resizeMu.Unlock()
	group, err := g.describe(ctx)
	if err != nil {
		return err
	}
	plan := planDeletion(group, ids)
	if plan.desired != aws.ToInt32(group.DesiredCapacity) {
		if err := g.resize(ctx, plan.desired); err != nil {
			return err
		}
	}
	for _, each := range plan.terminations {
		_, err := g.scaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId:                     &each.id,
			ShouldDecrementDesiredCapacity: &each.decrement,
		})
		failures = errors.Join(failures, err)
	}
	return failures
}

// DeliverKey implements pool.KeyDeliverer. EC2 Instance Connect keeps the key for a minute.
func (g *Group) DeliverKey(ctx context.Context, id, user, authorizedKey string) error {
	_, err := g.connect.SendSSHPublicKey(ctx, &ec2instanceconnect.SendSSHPublicKeyInput{
		InstanceId:     &id,
		InstanceOSUser: &user,
		SSHPublicKey:   &authorizedKey,
	})
	return err
}
