//go:build e2e

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/test/rig"
)

// This test runs alone, since a job whose create is slow is also written to the journal.
func TestAJobCostsThreeRequestsHoweverLongItRuns(t *testing.T) {
	c := newCluster(t)
	c.Start(rig.Config{})
	rig.Eventually(t, "the watches", func() bool {
		counts := c.counts(always)
		return counts["watch pods"] == 1 && counts["watch leases"] == 1 && counts["watch resourcequotas"] == 1
	})

	for _, script := range []string{"true", "for i in $(seq 15); do echo line $i; sleep 1; done"} {
		began := time.Now()
		c.Script(script).Expect(rig.Want{})
		c.expectNo("pods,secrets")
		counts := c.counts(began)
		// The manager's Lease is the same with no job as with a thousand.
		if most := int(time.Since(began)/(10*time.Second)) + 1; counts["patch leases"] > most {
			t.Errorf("%q: %d renewals of the Lease, want at most %d", script, counts["patch leases"], most)
		}
		delete(counts, "patch leases")
		if diff := cmp.Diff(map[string]int{"create pods": 1, "create secrets": 1, "delete pods": 1}, counts); diff != "" {
			t.Errorf("%q: requests (-want +got):\n%s", script, diff)
		}
	}
}

// missingSecret holds a pod up for a reason that only its events give.
const missingSecret = `
[[runners.kubernetes.volumes.secret]]
name = "absent-certs"
mount_path = "/certs"`

// The defaults are a short form. docs/testing.md has the flags for the whole.
var (
	floodEvents = flag.Int("flood.events", 1000, "events in the flooded namespace")
	floodPods   = flag.Int("flood.pods", 15, "pods that are stuck there at once")
	floodRounds = flag.Int("flood.rounds", 1, "how often each of them is replaced by the next")
)

func TestReadsGrowWithNeitherEventsNorStuckPods(t *testing.T) {
	t.Parallel()
	quiet, flooded := newCluster(t), newCluster(t)
	flooded.addEvents(*floodEvents)
	began := time.Now()
	stick := func(c *cluster, pods int) (jobs []rig.Job) {
		c.Start(rig.Config{Concurrent: pods, Table: "poll_timeout = 20", Tail: missingSecret})
		for range pods * *floodRounds {
			jobs = append(jobs, c.Script("true"))
		}
		return jobs
	}
	few, many := stick(quiet, 5), stick(flooded, *floodPods)
	explained, window := 0, began
	for i, job := range slices.Concat(few, many) {
		got := job.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"poll_timeout"}})
		if strings.Contains(got.Text(), `secret "absent-certs" not found`) {
			explained++
		}
		if i < len(few) || *floodRounds == 1 { // the two are compared for as long as both have stuck pods
			window = time.Now()
		}
	}
	// An overloaded API server ends watches by itself. They resume without a list, so they are shown but not compared.
	reads := func(c *cluster) int {
		counts := map[string]int{}
		for _, request := range c.requests(began) {
			if request.RequestReceivedTimestamp.Before(window) {
				counts[request.Verb]++
			}
		}
		t.Logf("in %s: %v", window.Sub(began).Round(time.Second), counts)
		return counts["get"] + counts["list"]
	}
	if few, many := reads(quiet), reads(flooded); many*10 > few*11 || explained <= 5 {
		t.Errorf("%d reads against %d, and %d jobs name the Secret; want at most 10%% more, and jobs in both namespaces", many, few, explained)
	}
	flooded.expectNo("pods,secrets")
}

func (c *cluster) addEvents(count int) {
	c.T.Helper()
	client := adminClient(c.T)
	var writers errgroup.Group
	writers.SetLimit(16)
	for i := range count {
		writers.Go(func() error {
			event := fmt.Sprintf(`{"metadata": {"name": "noise-%d"}, "type": "Warning", "reason": "Noise", "message": "%0200d",
				"involvedObject": {"kind": "Pod", "namespace": %q, "name": "other-%[1]d"}}`, i, 0, c.namespace)
			response, err := client.Post(apiServer+"/api/v1/namespaces/"+c.namespace+"/events", "application/json", strings.NewReader(event))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusCreated {
				return errors.New(response.Status)
			}
			return nil
		})
	}
	if err := writers.Wait(); err != nil {
		c.T.Fatal(err)
	}
}

func TestEventsCanBeTurnedOffAndNothingElse(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{Table: "poll_timeout = 15\nprint_pod_warning_events = false", Tail: missingSecret})
	c.Script("true").Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"did not start within 15s"}})
	if reads := c.counts(always)["list events"]; reads != 0 {
		t.Errorf("events were read %d times", reads)
	}
}
