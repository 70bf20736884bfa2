package aws

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/test/moto"
)

// This file tests what moto lacks: activities, members' weights, and a group with pending machines.

// answering returns a group of that description and those activities, and a channel with each change that is asked for.
func answering(t *testing.T, description string, activities ...string) (*Group, chan string) {
	t.Helper()
	changes := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		action, result := r.FormValue("Action"), ""
		switch action {
		case "DescribeAutoScalingGroups":
			result = "<AutoScalingGroups><member>" + description + "</member></AutoScalingGroups>"
		case "DescribeScalingActivities":
			from, _ := strconv.Atoi(r.FormValue("NextToken"))
			count, _ := strconv.Atoi(r.FormValue("MaxRecords"))
			to := min(from+count, len(activities))
			result = "<Activities>" + strings.Join(activities[from:to], "") + "</Activities>"
			if to < len(activities) {
				result += fmt.Sprintf("<NextToken>%d</NextToken>", to)
			}
		case "SetDesiredCapacity":
			changes <- "size " + r.FormValue("DesiredCapacity")
		case "TerminateInstanceInAutoScalingGroup":
			changes <- "terminate " + r.FormValue("InstanceId") + " " + r.FormValue("ShouldDecrementDesiredCapacity")
		}
		fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, result)
	}))
	t.Cleanup(server.Close)
	moto.Setenv(t, server.URL)
	group, err := Open(t.Context(), config.PluginConfig{Name: "ci"}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return group, changes
}

func activity(minute int, status, description, message string) string {
	return fmt.Sprintf("<member><StartTime>2026-01-05T12:%02d:00.566Z</StartTime><StatusCode>%s</StatusCode><Description>%s</Description><StatusMessage>%s</StatusMessage></member>",
		minute, status, description, message)
}

func TestTheNewestLaunchSaysWhetherTheGroupIsStalled(t *testing.T) {
	// As Amazon words them.
	const noStock = "Could not launch Spot Instances. UnfulfillableCapacity - There is no capacity available that matches your request. Launching EC2 instance failed."
	const launch, termination = "Launching a new EC2 instance: i-1", "Terminating EC2 instance: i-2"
	failed := activity(5, "Failed", "Launching a new EC2 instance.  Status Reason: "+noStock, noStock)
	for name, c := range map[string]struct {
		activities []string
		want       string
	}{
		"pages of terminations come first":    {append(slices.Repeat([]string{activity(6, "Successful", termination, "")}, 120), failed), noStock},
		"an older launch is still under way":  {[]string{activity(4, "MidLifecycleAction", launch, ""), failed}, noStock},
		"a newer launch is under way":         {[]string{activity(6, "PreInService", launch, ""), failed}, "<nil>"},
		"a newer launch has succeeded":        {[]string{activity(6, "Successful", launch, ""), failed}, "<nil>"},
		"only a termination has been stopped": {[]string{activity(6, "Cancelled", termination, "protected")}, "<nil>"},
	} {
		group, _ := answering(t, "<DesiredCapacity>1</DesiredCapacity>", c.activities...)
		if listing, err := group.List(t.Context()); err != nil || fmt.Sprint(listing.Stalled) != c.want {
			t.Errorf("%s: got %v, %v", name, listing.Stalled, err)
		}
	}
	group, _ := answering(t, "<DesiredCapacity>1</DesiredCapacity><SuspendedProcesses><member><ProcessName>Launch</ProcessName></member></SuspendedProcesses>")
	if listing, err := group.List(t.Context()); !strings.Contains(fmt.Sprint(listing.Stalled), "Launch process suspended") {
		t.Errorf("got %v, %v", listing.Stalled, err)
	}
}

func TestAGroupWithWeightsIsSizedInItsUnits(t *testing.T) {
	const (
		members = `<MinSize>0</MinSize><MaxSize>720</MaxSize><Instances>
			<member><InstanceId>i-24</InstanceId><LifecycleState>InService</LifecycleState><WeightedCapacity>24</WeightedCapacity></member>
			<member><InstanceId>i-16</InstanceId><LifecycleState>Pending</LifecycleState><WeightedCapacity>16</WeightedCapacity>%[1]s</member>
			<member><InstanceId>i-aside</InstanceId><LifecycleState>Standby</LifecycleState><WeightedCapacity>16</WeightedCapacity>%[1]s</member></Instances>`
		byType = `<MixedInstancesPolicy><LaunchTemplate><Overrides>
			<member><InstanceType>m5.24xlarge</InstanceType><WeightedCapacity>24</WeightedCapacity></member>
			<member><InstanceType>m4.16xlarge</InstanceType><WeightedCapacity>16</WeightedCapacity></member></Overrides></LaunchTemplate></MixedInstancesPolicy>`
		byCores = `<DesiredCapacityType>vcpu</DesiredCapacityType><MixedInstancesPolicy><LaunchTemplate><Overrides>
			<member><InstanceRequirements><VCpuCount><Min>16</Min></VCpuCount></InstanceRequirements></member></Overrides></LaunchTemplate></MixedInstancesPolicy>`
	)
	for _, policy := range []string{byType, byCores} {
		for _, c := range []struct {
			desired   int
			protected bool
			want      string
		}{
			{32, true, "0 pending, size 72, size 16, terminate i-24 false"},
			{60, true, "2 pending, size 92, size 36, terminate i-24 false"},
			{32, false, "0 pending, size 72, size 40, terminate i-24 true"},
			{40, false, "0 pending, size 72, terminate i-24 true"},
		} {
			protection := fmt.Sprintf("<ProtectedFromScaleIn>%t</ProtectedFromScaleIn>", c.protected)
			group, changes := answering(t, fmt.Sprintf("<DesiredCapacity>%d</DesiredCapacity>", c.desired)+fmt.Sprintf(members, protection)+policy)
			listing, err := group.List(t.Context())
			must(t, err)
			must(t, group.Create(t.Context(), 2))
			must(t, group.Delete(t.Context(), []string{"i-24"}))
			steps := []string{fmt.Sprintf("%d pending", listing.Pending)}
			for len(changes) > 0 {
				steps = append(steps, <-changes)
			}
			if got := strings.Join(steps, ", "); got != c.want {
				t.Errorf("%+v: got %s", c, got)
			}
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
