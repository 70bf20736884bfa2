package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// These bound the search for the last launch.
const (
	activityPages     = 10
	activitiesPerPage = 50
)

// launchError returns why the group is not launching its pending machines, or nil.
// Only its activities tell of a quota or a lack of stock: it accepts any size, and keeps trying.
func (g *Group) launchError(ctx context.Context, group *types.AutoScalingGroup) error {
	if isSuspended(group, "Launch") {
		return fmt.Errorf("the Auto Scaling group %s has its Launch process suspended", g.name)
	}
	launches, err := g.lastLaunches(ctx)
	if err != nil { // the plugin's usual policy does not allow it
		g.log.Debug("The group's activities could not be read", "error", err)
	}
	if len(launches) == 0 {
		return nil
	}
	newest := slices.MaxFunc(launches, func(a, b types.Activity) int {
		return aws.ToTime(a.StartTime).Compare(aws.ToTime(b.StartTime))
	})
	if !hasFailed(newest) {
		return nil
	}
	return errors.New(cmp.Or(aws.ToString(newest.StatusMessage), aws.ToString(newest.Description)))
}

// lastLaunches returns the launches that are under way, and the last one that has ended.
// The API lists all that is under way first and then the rest, newest first, with terminations among them.
func (g *Group) lastLaunches(ctx context.Context) (launches []types.Activity, err error) {
	pages := autoscaling.NewDescribeScalingActivitiesPaginator(g.scaling, &autoscaling.DescribeScalingActivitiesInput{
		AutoScalingGroupName: &g.name,
		MaxRecords:           aws.Int32(activitiesPerPage),
	})
	for read := 0; read < activityPages && pages.HasMorePages(); read++ {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, activity := range page.Activities {
			if !isLaunch(activity) {
				continue
			}
			launches = append(launches, activity)
			if hasFailed(activity) || activity.StatusCode == types.ScalingActivityStatusCodeSuccessful {
				return launches, nil
			}
		}
	}
	return launches, nil
}

func hasFailed(activity types.Activity) bool {
	return activity.StatusCode == types.ScalingActivityStatusCodeFailed || activity.StatusCode == types.ScalingActivityStatusCodeCancelled
}

func isSuspended(group *types.AutoScalingGroup, process string) bool {
	return slices.ContainsFunc(group.SuspendedProcesses, func(each types.SuspendedProcess) bool {
		return aws.ToString(each.ProcessName) == process
	})
}
