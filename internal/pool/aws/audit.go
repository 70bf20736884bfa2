package aws

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// Audit implements pool.Auditor.
func (g *Group) Audit(ctx context.Context) (warnings []string, err error) {
	group, err := g.describe(ctx)
	if err != nil {
		return nil, err
	}
	warn := func(when, remedy string) {
		warnings = append(warnings, fmt.Sprintf("the Auto Scaling group %s may end machines that have jobs %s; %s", g.name, when, remedy))
	}
	if !aws.ToBool(group.NewInstancesProtectedFromScaleIn) {
		warn("when it scales in", "turn on scale-in protection")
	}
	if len(group.AvailabilityZones) > 1 && !isSuspended(group, "AZRebalance") {
		warn("to keep its zones even", "suspend its AZRebalance process")
	}
	return warnings, nil
}
