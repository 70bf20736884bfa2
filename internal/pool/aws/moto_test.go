package aws

import (
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/test/moto"
)

// inMoto makes an empty group in two zones. Its machines have that weight, unless it is nil.
func inMoto(t *testing.T, name string, weight *string, protected bool) *Group {
	t.Helper()
	group, err := Open(t.Context(), config.PluginConfig{Name: name}, slog.New(slog.DiscardHandler))
	must(t, err)
	_, err = group.ec2.call(t.Context(), "Action=CreateLaunchTemplate&Version=2016-11-15&LaunchTemplateData.ImageId=ami-12c6146b&LaunchTemplateData.InstanceType=m5.large&LaunchTemplateName="+name)
	must(t, err)
	template := &types.LaunchTemplateSpecification{LaunchTemplateName: &name, Version: new("1")}
	input := &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &name, MinSize: aws.Int32(0), MaxSize: aws.Int32(20), DesiredCapacity: aws.Int32(0),
		AvailabilityZones: []string{"us-east-1a", "us-east-1b"}, LaunchTemplate: template, NewInstancesProtectedFromScaleIn: &protected,
	}
	if weight != nil {
		input.LaunchTemplate, input.MixedInstancesPolicy = nil, &types.MixedInstancesPolicy{LaunchTemplate: &types.LaunchTemplate{
			LaunchTemplateSpecification: template, Overrides: []types.LaunchTemplateOverrides{{InstanceType: new("m5.large"), WeightedCapacity: weight}},
		}}
	}
	_, err = group.scaling.CreateAutoScalingGroup(t.Context(), input)
	must(t, err)
	return group
}

// expectRunning returns the ids of a group that has that many machines, and none pending.
func expectRunning(t *testing.T, group *Group, count int) (ids []string) {
	t.Helper()
	listing, err := group.List(t.Context())
	must(t, err)
	for _, instance := range listing.Instances {
		if instance.State == pool.StateRunning && instance.Address != "" {
			ids = append(ids, instance.ID)
		}
	}
	if len(ids) != count || len(listing.Instances) != count || listing.Pending != 0 {
		t.Fatalf("got %+v, want %d running machines", listing, count)
	}
	return ids
}

func TestOnMoto(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts an emulator")
	}
	moto.Setenv(t, moto.Start(t))
	for name, weight := range map[string]*string{"plain": nil, "weighted": new("4")} {
		t.Run("a "+name+" group grows and shrinks", func(t *testing.T) {
			group := inMoto(t, name, weight, true)
			must(t, group.Create(t.Context(), 2))
			must(t, group.Create(t.Context(), 1))
			ids := expectRunning(t, group, 3)
			must(t, group.DeliverKey(t.Context(), ids[0], "ec2-user", "ssh-ed25519 AAAA"))
			for range 2 {
				must(t, group.Delete(t.Context(), ids[1:2]))
			}
			if left := expectRunning(t, group, 2); slices.Contains(left, ids[1]) || !slices.Contains(left, ids[0]) || !slices.Contains(left, ids[2]) {
				t.Errorf("%q are left of %q, whose second was deleted", left, ids)
			}
			must(t, group.Delete(t.Context(), ids))
			expectRunning(t, group, 0)
		})
	}
	t.Run("settings that end busy machines are named", func(t *testing.T) {
		group := inMoto(t, "audited", nil, false)
		warnings, err := group.Audit(t.Context())
		if all := strings.Join(warnings, "\n"); !strings.Contains(all, "scale-in protection") || !strings.Contains(all, "AZRebalance") {
			t.Errorf("got %q, %v", warnings, err)
		}
		_, err = group.scaling.UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &group.name, NewInstancesProtectedFromScaleIn: new(true)})
		must(t, err)
		_, err = group.scaling.SuspendProcesses(t.Context(), &autoscaling.SuspendProcessesInput{AutoScalingGroupName: &group.name, ScalingProcesses: []string{"AZRebalance"}})
		must(t, err)
		if warnings, err := group.Audit(t.Context()); len(warnings) > 0 || err != nil {
			t.Errorf("got %q, %v", warnings, err)
		}
	})
}
