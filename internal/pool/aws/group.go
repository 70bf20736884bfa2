// Package aws is the provider for an Auto Scaling group.
package aws

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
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

// Group implements pool.Provider and pool.KeyDeliverer.
type Group struct {
	name    string
	scaling *autoscaling.Client
	connect *ec2instanceconnect.Client
	ec2     ec2
	log     *slog.Logger

	advised sync.Once
	// resizing keeps a deletion from coming between the reading and the setting of the size.
	resizing sync.Mutex
}

// Open finds credentials and the region where Amazon's tools do.
func Open(ctx context.Context, settings config.PluginConfig, log *slog.Logger) (*Group, error) {
	options := []func(*awsconfig.LoadOptions) error{awsconfig.WithRegion(settings.Region), awsconfig.WithSharedConfigProfile(settings.Profile), awsconfig.WithEC2IMDSRegion()}
	if settings.ConfigFile != "" {
		options = append(options, awsconfig.WithSharedConfigFiles([]string{settings.ConfigFile}))
	}
	if settings.CredentialsFile != "" {
		options = append(options, awsconfig.WithSharedCredentialsFiles([]string{settings.CredentialsFile}))
	}
	account, err := awsconfig.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("finding the AWS account and its region, which plugin_config.region can name: %w", err)
	}
	return &Group{name: settings.Name, scaling: autoscaling.NewFromConfig(account), connect: ec2instanceconnect.NewFromConfig(account), ec2: newEC2(account), log: log}, nil
}

func (g *Group) describe(ctx context.Context) (*types.AutoScalingGroup, error) {
	// A page counts groups, and each has all of its instances.
	pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(g.scaling, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{g.name}})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		if len(page.AutoScalingGroups) > 0 {
			return &page.AutoScalingGroups[0], nil
		}
	}
	return nil, fmt.Errorf("there is no Auto Scaling group %q in %s", g.name, g.ec2.account.Region)
}

// List implements pool.Provider.
func (g *Group) List(ctx context.Context) (listing pool.Listing, err error) {
	group, err := g.describe(ctx)
	if err != nil {
		return listing, err
	}
	if !aws.ToBool(group.NewInstancesProtectedFromScaleIn) {
		g.advised.Do(func() {
			g.log.Warn("Turn on scale-in protection for the Auto Scaling group, or it may end machines that have jobs", "group", g.name)
		})
	}
	var details map[string]detail
	if len(group.Instances) > 0 {
		if details, err = g.ec2.describe(ctx, g.name); err != nil {
			return listing, err
		}
	}
	listing.Pending = int(aws.ToInt32(group.DesiredCapacity))
	for _, member := range group.Instances {
		id, lifecycle := aws.ToString(member.InstanceId), string(member.LifecycleState)
		leaving := strings.HasPrefix(lifecycle, "Terminat") || strings.HasPrefix(lifecycle, "Detach")
		if !leaving {
			listing.Pending--
		}
		found := details[id]
		instance := pool.Instance{ID: id, State: pool.StateCreating, Address: found.PrivateIP, ExternalAddress: found.PublicIP, Reason: found.Reason}
		switch {
		// The group takes minutes to notice that a spot instance was taken back.
		case leaving || found.State != "" && found.State != "pending" && found.State != "running":
			instance.State = pool.StateDeleting
		case found.State == "running" && !strings.HasPrefix(lifecycle, "Pending"):
			instance.State = pool.StateRunning
		}
		listing.Instances = append(listing.Instances, instance)
	}
	if listing.Pending = max(listing.Pending, 0); listing.Pending > 0 {
		listing.Stalled = g.lastFailure(ctx)
	}
	return listing, nil
}

// lastFailure is the only word of a quota or a lack of stock: the group accepts any size, and keeps trying.
func (g *Group) lastFailure(ctx context.Context) error {
	found, err := g.scaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &g.name, MaxRecords: aws.Int32(1)})
	if err != nil { // the plugin's usual policy does not allow it
		g.log.Debug("The group's activities could not be read", "error", err)
		return nil
	}
	failed := []types.ScalingActivityStatusCode{types.ScalingActivityStatusCodeFailed, types.ScalingActivityStatusCodeCancelled}
	if len(found.Activities) == 0 || !slices.Contains(failed, found.Activities[0].StatusCode) {
		return nil
	}
	return errors.New(aws.ToString(found.Activities[0].StatusMessage))
}

// Create implements pool.Provider.
func (g *Group) Create(ctx context.Context, count int) error {
	g.resizing.Lock()
	defer g.resizing.Unlock()
	group, err := g.describe(ctx)
	if err != nil {
		return err
	}
	size, most := aws.ToInt32(group.DesiredCapacity), aws.ToInt32(group.MaxSize)
	wanted := size + int32(count)
	if size < most {
		_, err = g.scaling.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &g.name, DesiredCapacity: new(min(wanted, most)), HonorCooldown: new(false)})
	}
	if err == nil && wanted > most {
		err = fmt.Errorf("the Auto Scaling group %s has a maximum size of %d; raise it, or lower max_instances", g.name, most)
	}
	return err
}

// Delete implements pool.Provider.
func (g *Group) Delete(ctx context.Context, ids []string) (failures error) {
	g.resizing.Lock()
	defer g.resizing.Unlock()
	group, err := g.describe(ctx)
	if err != nil {
		return err
	}
	size := aws.ToInt32(group.DesiredCapacity)
	for _, member := range group.Instances {
		// Asking twice would shrink the group twice.
		if !slices.Contains(ids, aws.ToString(member.InstanceId)) || strings.HasPrefix(string(member.LifecycleState), "Terminat") {
			continue
		}
		shrink := size > aws.ToInt32(group.MinSize) // at its minimum, the group can only replace it
		_, err := g.scaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: member.InstanceId, ShouldDecrementDesiredCapacity: &shrink,
		})
		if failures = errors.Join(failures, err); err == nil && shrink {
			size--
		}
	}
	return failures
}

// DeliverKey implements pool.KeyDeliverer. EC2 Instance Connect keeps the key for a minute.
func (g *Group) DeliverKey(ctx context.Context, id, user, authorizedKey string) error {
	_, err := g.connect.SendSSHPublicKey(ctx, &ec2instanceconnect.SendSSHPublicKeyInput{InstanceId: &id, InstanceOSUser: &user, SSHPublicKey: &authorizedKey})
	return err
}
