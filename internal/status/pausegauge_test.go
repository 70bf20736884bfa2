package status

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/pause"
)

func TestAPauseIsOneSeriesHoweverManyCellsItCovers(t *testing.T) {
	whole := &pause.Pause{Target: pause.Target{Runner: "linux"}, By: "admin", Reason: "an upgrade", Since: time.Unix(1000, 0)}
	own := &pause.Pause{Target: pause.Target{Runner: "linux", Cell: "c"}, Since: time.Unix(2000, 0)}
	report := NewReport("s_1", Running)
	report.Runners = []Runner{{Name: "linux", Cells: []Cell{{Name: "a", Pause: whole}, {Name: "b", Pause: whole}, {Name: "c", Pause: own}}}}
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(reportCollector(func() Report { return report }))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, family := range families {
		if family.GetName() != "berth_paused_since_timestamp_seconds" {
			continue
		}
		for _, series := range family.GetMetric() {
			var labels []string
			for _, label := range series.GetLabel() {
				labels = append(labels, label.GetName()+"="+label.GetValue())
			}
			got = append(got, fmt.Sprint(labels, series.GetGauge().GetValue()))
		}
	}
	want := []string{"[by= cell=c reason= runner_name=linux] 2000", "[by=admin cell= reason=an upgrade runner_name=linux] 1000"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
