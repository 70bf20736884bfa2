//go:build e2e && release

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/test/figure"
	"github.com/berth-ci/berth/test/rig"
)

// These print figures, and judge none. They are small unless `make bench` asks for more.
var (
	fullScale   = flag.Bool("scale", false, "run the TestScale benchmarks at their full size")
	runningJobs = flag.Int("scale.jobs", 10_000, "how many jobs run at once in the larger part of TestScaleOfRunningJobs")
	profiles    = flag.String("scale.profiles", "", "a folder for the manager's profiles in TestScaleOfRunningJobs")
)

func scaled(full int) int {
	if *fullScale {
		return full
	}
	return max(full/100, 2)
}

// sim is a manager on the real API server, whose pods no scheduler takes. The test plays their kubelet and their agents.
type sim struct {
	*cluster
	manager *rig.Manager
	api     *http.Client
	gitLab  *gitlab.Client
	jobs    sync.Map // by id
	// running has each pod that was reported as running.
	running chan metav1.ObjectMeta
	created atomic.Int64
	// busy limits the reports that are made at once.
	busy chan struct{}
}

func newSim(t *testing.T, concurrent int) *sim {
	s := &sim{cluster: newCluster(t), api: adminClient(t), running: make(chan metav1.ObjectMeta, concurrent), busy: make(chan struct{}, 8)}
	s.manager = s.Start(rig.Config{Concurrent: concurrent, Runner: "request_concurrency = 8", Table: "scheduler_name = 'none'\npoll_timeout = 900"}, "--profiling", "--listen-address", "127.0.0.1:0")
	var err error
	if s.gitLab, err = gitlab.NewClient(gitlab.Endpoint{URL: s.GitLab.URL()}); err != nil {
		t.Fatal(err)
	}
	go func() {
		// The API server ends a watch that falls behind.
		for version := "0"; t.Context().Err() == nil; {
			version = s.startPods(version)
		}
	}()
	return s
}

// startPods reports each new pod as running for as long as one watch lasts, and returns the version that it came to.
func (s *sim) startPods(version string) string {
	watch, _ := http.NewRequestWithContext(s.T.Context(), http.MethodGet, s.podsURL()+"?watch=true&resourceVersion="+version, nil)
	watch.Header.Set("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
	response, err := s.api.Do(watch)
	if err != nil {
		return version
	}
	defer response.Body.Close()
	for events := json.NewDecoder(response.Body); ; {
		var event struct {
			Type   string
			Object metav1.PartialObjectMetadata
		}
		if events.Decode(&event) != nil || event.Type == "ERROR" {
			return version
		}
		if version = event.Object.ResourceVersion; event.Type == "ADDED" {
			s.created.Add(1)
			go func() {
				s.busy <- struct{}{}
				s.report(event.Object.Name, `{"running": {}}`)
				<-s.busy
				s.running <- event.Object.ObjectMeta
			}()
		}
	}
}

func (s *sim) podsURL() string { return apiServer + "/api/v1/namespaces/" + s.namespace + "/pods" }

func (s *sim) report(pod, helperState string) {
	patch := `{"status": {"phase": "Running", "containerStatuses": [{"name": "build", "state": {"running": {}}}, {"name": "helper", "state": ` + helperState + `}]}}`
	request, _ := http.NewRequest(http.MethodPatch, s.podsURL()+"/"+pod+"/status", strings.NewReader(patch))
	request.Header = http.Header{"Content-Type": {"application/merge-patch+json"}, "Accept": {"application/vnd.kubernetes.protobuf"}}
	response, err := s.api.Do(request)
	if err != nil {
		s.T.Error(err)
		return
	}
	defer response.Body.Close()
	if text, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
		s.T.Errorf("%s: %q", response.Status, text)
	}
}

func (s *sim) enqueue(count int) {
	for range count {
		queued := s.Enqueue(gitlabsim.Spec{Script: []string{"true"}, Timeout: time.Hour})
		s.jobs.Store(fmt.Sprint(queued.ID()), queued)
	}
}

// finish ends that many jobs as soon as each runs, and waits until the manager has let go of them.
func (s *sim) finish(count int) {
	var agents errgroup.Group
	agents.SetLimit(8)
	for range count {
		select {
		case pod := <-s.running:
			agents.Go(func() error {
				stored, _ := s.jobs.LoadAndDelete(pod.Labels[jobpod.JobLabel])
				queued := stored.(rig.Job)
				defer s.report(pod.Name, fmt.Sprintf(`{"terminated": {"exitCode": 0, "message": %q}}`, job.Outcome{Reported: true}.Encode()))
				return s.gitLab.Job(queued.ID(), queued.Token()).Finish(s.T.Context(), gitlab.Update{State: gitlab.Success})
			})
		case <-time.After(rig.Patience / 4):
			s.T.Fatalf("no job has started since the %dth", s.created.Load())
		}
	}
	if err := agents.Wait(); err != nil {
		s.T.Fatal(err)
	}
	s.expectNo("pods")
}

// gauge adds up a metric's series.
func gauge(manager *rig.Manager, name string) (sum float64) {
	for _, match := range regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(manager.Metrics(), -1) {
		value, _ := strconv.ParseFloat(match[1], 64)
		sum += value
	}
	return sum
}

func TestScaleOfOneJob(t *testing.T) {
	r := rig.New(t, gitlabsim.Options{})
	r.Start(rig.Config{})
	peak := func(what string, spec gitlabsim.Spec, want rig.Want) {
		// The agent's last figure is read from outside, since its script has ended by the time that it packs.
		spec.Timeout, spec.Script = time.Hour, append([]string{"echo $PPID >" + r.Dir + "/agent"}, spec.Script...)
		queued, most, began := r.Enqueue(spec), "", time.Now()
		rig.Within(t, time.Hour, "the job to end", func() bool {
			pid, _ := os.ReadFile(r.Dir + "/agent")
			status, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/status")
			if _, rest, found := strings.Cut(string(status), "VmHWM:"); found {
				most = strings.Fields(rest)[0]
			}
			return !queued.Snapshot().Finished.IsZero()
		})
		queued.Expect(want)
		kib, _ := strconv.Atoi(most)
		figure.Record(t, "At scale", what, "Result", "%.0f s, and the agent peaks at %d MiB", time.Since(began).Seconds(), kib>>10)
	}
	size, folders := scaled(1024), scaled(1000)
	peak(fmt.Sprintf("A log line of %d MiB", size),
		gitlabsim.Spec{Script: []string{fmt.Sprintf("head -c %dM /dev/zero | tr '\\0' x", size)}}, rig.Want{Once: []string{"exceeded limit"}})
	peak(fmt.Sprintf("An artifact of %d files", folders*1000), gitlabsim.Spec{
		Script:    []string{fmt.Sprintf("for folder in $(seq %d); do mkdir -p out/$folder; (cd out/$folder; touch $(seq 1000)); done", folders)},
		Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}},
	}, rig.Want{Once: []string{fmt.Sprintf("found %d matching", folders*1001+1)}})
}

func TestScaleOfRunningJobs(t *testing.T) {
	for _, count := range []int{scaled(200), scaled(*runningJobs)} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			s := newSim(t, count)
			s.enqueue(scaled(50)) // what only the first jobs cost would flatter the larger run
			s.finish(scaled(50))
			s.created.Store(0)
			defer s.profileCPU()()
			idle, began := s.manager.Usage(), time.Now()
			s.enqueue(count)
			rig.Within(t, rig.Patience+time.Duration(count)*100*time.Millisecond, "all pods to be created", func() bool { return int(s.created.Load()) == count })
			rate := float64(count) / time.Since(began).Seconds()
			s.eventually("all jobs to run", func() bool {
				return len(s.running) == count && int(gauge(s.manager, `gitlab_runner_jobs\{[^}]*state="running"[^}]*\}`)) == count
			})
			s.saveProfile("heap", "heap")
			s.finish(count)
			used := s.manager.Usage()
			const table = "Running jobs in one manager"
			row := fmt.Sprint(count)
			figure.Record(t, table, row, "Peak memory", "%.0f MiB", used.PeakMiB)
			figure.Record(t, table, row, "CPU for each job", "%.2f ms", (used.CPU-idle.CPU).Seconds()*1000/float64(count))
			figure.Record(t, table, row, "Jobs started a second", "%.0f", rate)
		})
	}
}

// saveProfile writes one of the manager's profiles to the folder of -scale.profiles, if there is one.
func (s *sim) saveProfile(name, path string) {
	if *profiles == "" {
		return
	}
	_, profile := s.manager.Get("/debug/pprof/" + path)
	if err := os.WriteFile(filepath.Join(*profiles, filepath.Base(s.T.Name())+"-"+name+".pprof"), []byte(profile), 0o600); err != nil {
		s.T.Error(err)
	}
}

// profileCPU saves one profile after another until stop is called. `go tool pprof` adds them up.
func (s *sim) profileCPU() (stop func()) {
	var stopped atomic.Bool
	var saving sync.WaitGroup
	saving.Go(func() {
		for part := 0; *profiles != "" && !stopped.Load(); part++ {
			s.saveProfile(fmt.Sprint("cpu", part), "profile?seconds=10")
		}
	})
	return func() {
		stopped.Store(true)
		saving.Wait()
	}
}

func TestScaleOfShortJobs(t *testing.T) {
	s := newSim(t, 50)
	run := func(count int) string {
		s.enqueue(count)
		s.finish(count)
		time.Sleep(time.Duration(scaled(5)) * time.Second) // for the requests to be held again
		for range 2 {                                      // the second empties the pools
			s.manager.Get("/debug/pprof/heap?gc=1")
		}
		return fmt.Sprintf("%.1f MiB of heap, %.0f MiB resident and %.0f goroutines",
			gauge(s.manager, "go_memstats_heap_alloc_bytes")/(1<<20), s.manager.Usage().ResidentMiB, gauge(s.manager, "go_goroutines"))
	}
	for _, count := range []int{scaled(100), scaled(3000)} {
		figure.Record(t, "At scale", fmt.Sprintf("After %d more short jobs", count), "Result", "%s", run(count))
	}
	if failed := gauge(s.manager, "gitlab_runner_failed_jobs_total"); failed > 0 {
		t.Errorf("%.0f jobs failed", failed)
	}
}
