// Package schedule reads the periods of gitlab-runner's scaling policies: cron expressions that describe spans of time.
package schedule

import (
	"errors"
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

const fiveFields = cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom

// Parse reads cron expressions of five fields. No expression means always, and an empty zone means the local one.
func Parse(expressions []string, zone string) (Periods, error) {
	const example = `"* 8-18 * * mon-fri": minute, hour, day, month, weekday`
	return parse(expressions, zone, example, parseFiveFields)
}

// ParseMachine is Parse for docker+machine's seven fields, of which the second, or the second and the year, may be left out.
// A period is whole minutes, whatever its second says.
func ParseMachine(expressions []string, zone string) (Periods, error) {
	const example = `"* * 9-17 * * mon-fri *": second, minute, hour, day, month, weekday, year`
	return parse(expressions, zone, example, parseMachineFields)
}

func parseFiveFields(fields []string) (cron.Schedule, error) {
	if len(fields) != 5 {
		return nil, errFields
	}
	return cron.MustNewParser(fiveFields).Parse("TZ=UTC " + strings.Join(fields, " "))
}

func parseMachineFields(fields []string) (cron.Schedule, error) {
	switch len(fields) {
	case 5: // no second and no year
		fields = append(fields, "*")
	case 6: // no second
	case 7:
		fields = fields[1:]
	default:
		return nil, errFields
	}
	return cron.MustNewParser(fiveFields | cron.Year | cron.Extended).Parse("TZ=UTC " + strings.Join(fields, " "))
}

var errFields = errors.New("the wrong number of fields")

// parse reads each expression with that function. Its error shows the example.
func parse(expressions []string, zone, example string, read func(fields []string) (cron.Schedule, error)) (Periods, error) {
	periods := Periods{zone: time.Local}
	if zone != "" {
		location, err := time.LoadLocation(zone)
		if err != nil {
			return Periods{}, fmt.Errorf(`%.60q is not a time zone such as "Europe/Berlin"`, zone)
		}
		periods.zone = location
	}
	for _, expression := range expressions {
		span, err := read(strings.Fields(expression))
		if err != nil {
			return Periods{}, fmt.Errorf("%.60q is not a period such as %s", expression, example)
		}
		periods.spans = append(periods.spans, span)
	}
	return periods, nil
}

// Contain reports whether the wall clock is in a period at that moment, so an hour that daylight saving repeats counts twice.
func (p Periods) Contain(moment time.Time) bool {
	wall := p.wallClock(moment)
	return len(p.spans) == 0 || slices.ContainsFunc(p.spans, func(span cron.Schedule) bool { return cron.Matches(span, wall) })
}

// next returns the first moment after that one that is in a period, or that one if there is none.
func (p Periods) next(moment time.Time) time.Time {
	first := moment
	for _, span := range p.spans {
		wall := span.Next(p.wallClock(moment))
		found := time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), wall.Minute(), 0, 0, p.zone)
		if !wall.IsZero() && (first.Equal(moment) || found.Before(first)) {
			first = found
		}
	}
	return first
}

// wallClock returns the time on the zone's clock as if it were UTC, which has no daylight saving.
func (p Periods) wallClock(moment time.Time) time.Time {
	local := moment.In(p.zone)
	return time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), 0, 0, time.UTC)
}
