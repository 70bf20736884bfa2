package aws

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// This file has every decision that rests on the wording of Amazon's messages.

// isLaunch reports whether a scaling activity is the launch of an instance. Only its description gives its kind.
func isLaunch(activity types.Activity) bool {
	return strings.HasPrefix(aws.ToString(activity.Description), "Launching")
}
