package aws

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// The descriptions are those that Auto Scaling has given to other clients.
func TestALaunchIsKnownByItsDescription(t *testing.T) {
	for description, want := range map[string]bool{
		"Launching a new EC2 instance: i-4ba0837f": true,
		"Launching a new EC2 instance.  Status Reason: Could not launch Spot Instances. UnfulfillableCapacity - There is no capacity available that matches your request.": true,
		"Launching a new EC2 instance: i-1234abcd1234abcd1.  Status Reason: Instance became unhealthy while waiting for instance to be in InService state.":                true,
		"Terminating EC2 instance: i-4ba0837f": false,
	} {
		if got := isLaunch(types.Activity{Description: &description}); got != want {
			t.Errorf("%q: got %t", description, got)
		}
	}
}
