package google

import (
	"context"
	"fmt"
	"net/http"
)

// groupSettings are those by which a group deletes machines of its own accord.
type groupSettings struct {
	Region             string
	UpdatePolicy       struct{ Type, InstanceRedistributionType string }
	DistributionPolicy struct{ Zones []struct{ Zone string } }
	Status             struct{ Autoscaler string }
}

// Audit implements pool.Auditor.
func (g *Group) Audit(ctx context.Context) (warnings []string, err error) {
	settings, err := call[groupSettings](ctx, g.api, http.MethodGet, g.path, nil)
	if err != nil {
		return nil, err
	}
	warn := func(when, remedy string) {
		warnings = append(warnings, fmt.Sprintf("the instance group %s deletes machines that have jobs %s; %s", g.name, when, remedy))
	}
	hasSeveralZones := settings.Region != "" && len(settings.DistributionPolicy.Zones) != 1
	if hasSeveralZones && settings.UpdatePolicy.InstanceRedistributionType != "NONE" { // PROACTIVE is the default
		warn("to keep its zones even", "set its updatePolicy.instanceRedistributionType to NONE")
	}
	if settings.UpdatePolicy.Type == "PROACTIVE" {
		warn("when its template changes", "set its updatePolicy.type to OPPORTUNISTIC")
	}
	if settings.Status.Autoscaler != "" {
		warn("when its autoscaler scales in", "remove the autoscaler")
	}
	return warnings, nil
}
