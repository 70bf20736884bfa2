//go:build e2e

package e2e

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/test/rig"
)

func TestAJobCostsThreeRequestsHoweverLongItRuns(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Start(rig.Config{})
	rig.Eventually(t, "both watches", func() bool {
		counts := c.counts(always)
		return counts["watch pods"] == 1 && counts["watch leases"] == 1
	})

	for _, script := range []string{"true", "for i in $(seq 30); do echo line $i; sleep 1; done"} {
		began := time.Now()
		c.Script(script).Expect(rig.Want{})
		c.expectNo("pods,secrets")
		counts := c.counts(began)
		// The manager's sign of life is the same with no job as with a thousand.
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

// The defaults are a short form. docs/resilience.md has the figures of the whole.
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
	explained := 0
	for _, job := range slices.Concat(stick(quiet, 5), stick(flooded, *floodPods)) {
		log := job.Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.SystemFailure, Once: []string{"poll_timeout"}}).Text()
		if strings.Contains(log, `secret "absent-certs" not found`) {
			explained++
		}
	}
	reads := func(c *cluster) int {
		found := slices.DeleteFunc(c.requests(began), func(request auditEvent) bool {
			return !slices.Contains([]string{"get", "list", "watch"}, request.Verb)
		})
		t.Logf("%d reads in %s, of %v", len(found), time.Since(began).Round(time.Second), c.counts(began))
		return len(found)
	}
	if few, many := reads(quiet), reads(flooded); many*10 > few*11 || explained <= 5 {
		t.Errorf("%d reads against %d, and %d jobs name the Secret; want at most 10%% more, and jobs in both namespaces", many, few, explained)
	}
	flooded.expectNo("pods,secrets")
}

// addEvents goes round kubectl, which would send them one at a time.
func (c *cluster) addEvents(count int) {
	c.T.Helper()
	settings, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		c.T.Fatal(err)
	}
	client, err := rest.HTTPClientFor(settings)
	if err != nil {
		c.T.Fatal(err)
	}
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
