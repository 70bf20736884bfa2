// Package schedule reads the periods of gitlab-runner's scaling policies: cron expressions that describe spans of time.
package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/netresearch/go-cron"
)

// Periods is a set of minutes on some zone's wall clock.
type Periods struct {
	spans []cron.Schedule
	zone  *time.Location
}

// Parse reads expressions of five fields. None means always, and an empty zone the machine's.
func Parse(expressions []string, zone string) (Periods, error) {
	periods := Periods{zone: time.Local}
	if zone != "" {
		var err error
		if periods.zone, err = time.LoadLocation(zone); err != nil {
			return Periods{}, fmt.Errorf(`%.60q is not a time zone such as "Europe/Berlin"`, zone)
		}
	}
	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom)
	for _, expression := range expressions {
		span, err := parser.Parse("TZ=UTC " + expression)
		if err != nil || len(strings.Fields(expression)) != 5 {
			return Periods{}, fmt.Errorf(`%.60q is not a period such as "* 8-18 * * mon-fri": minute, hour, day, month, weekday`, expression)
		}
		periods.spans = append(periods.spans, span)
	}
	return periods, nil
}

// Contain reports whether the wall clock is in a period at that moment, so an hour that daylight saving repeats counts twice.
func (p Periods) Contain(moment time.Time) bool {
	local := moment.In(p.zone)
	wall := time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), 0, 0, time.UTC)
	return len(p.spans) == 0 || slices.ContainsFunc(p.spans, func(span cron.Schedule) bool { return cron.Matches(span, wall) })
}
