package executor_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
)

func TestKeptJobsGoWhenTheyAreDueOrTooMany(t *testing.T) {
	now := time.Now()
	kept := []executor.KeptJob[string]{
		{ID: 1, Handle: "overdue", Until: now.Add(-time.Second)},
		{ID: 2, Handle: "oldest", Until: now.Add(time.Minute)},
		{ID: 5, Handle: "exited", Until: now.Add(time.Hour), HasExited: true},
		{ID: 4, Handle: "newest", Until: now.Add(2 * time.Minute)},
		{ID: 3, Handle: "as new", Until: now.Add(2 * time.Minute)},
	}
	hour := config.Duration(time.Hour)
	for name, test := range map[string]struct {
		settings config.KeepFailedJobs
		want     []string
	}{
		"within the default limit":        {config.KeepFailedJobs{Duration: hour}, []string{"exited", "overdue"}},
		"those that go anyway take none":  {config.KeepFailedJobs{Duration: hour, Limit: 2}, []string{"exited", "oldest", "overdue"}},
		"all managers break a tie alike":  {config.KeepFailedJobs{Duration: hour, Limit: 1}, []string{"exited", "as new", "oldest", "overdue"}},
		"a manager that keeps none waits": {config.KeepFailedJobs{Limit: 1}, []string{"exited", "overdue"}},
	} {
		var got []string
		for _, each := range executor.KeptJobsToRemove(kept, test.settings, now) {
			got = append(got, each.Handle)
		}
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
