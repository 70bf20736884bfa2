//go:build e2e && release

package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

const (
	pipelineTable = "A job of real size"
	// slowPull is how long the registry of serveSlowBusybox takes.
	slowPull = 3 * time.Second
	// maxAgentMiB is the one figure that is judged.
	maxAgentMiB = 100
)

// benchPipeline measures the time that a job of real size spends outside its script.
func benchPipeline(t *testing.T) {
	for _, title := range []string{"Kubernetes", "Docker", "Shell"} {
		executor := strings.ToLower(title)
		for _, who := range contenders(benchBerth, benchIncremental) {
			t.Run(executor+"/"+who.name, func(t *testing.T) {
				p := newPipeline(t, executor, who)
				peakMiB := watchAgentMemory(t)
				outside, cacheBytes := p.runRounds(func() string { return "" })
				peak := peakMiB()
				p.record(pipelineTable, title+", time outside the script", "%.1f s", outside.Seconds())
				p.record(pipelineTable, title+", cache traffic", "%.0f MB", float64(cacheBytes)/1e6)
				if who.isUpstream {
					return
				}
				p.record(pipelineTable, title+", the agent's peak memory", "%.0f MiB", peak)
				if peak > maxAgentMiB || (peak == 0 && *fullScale) { // a small job can end between two samples
					t.Errorf("the agent peaked at %.0f MiB, want more than 0 and at most %d", peak, maxAgentMiB)
				}
				if who.incremental && p.cluster != nil {
					outside, _ = p.runRounds(func() string { return serveSlowBusybox(t) })
					p.record(pipelineTable, title+", time outside the script if the image takes 3 s to pull", "%.1f s", outside.Seconds())
				}
			})
		}
	}
}

// pipeline is a project whose job checks out Go's cmd folder, takes three artifacts of 20 MB, and restores a cache of the rest of
// Go's source and 100 MB of archives. It changes one in a hundred of the cache's files, and uploads 20 MB.
type pipeline struct {
	*benchRig
	project *gitlabsim.Project
	needs   []*gitlabsim.Job
	commits int
}

func pipelineArtifactBytes() int { return benchSize(20_000_000, 200_000) }

func newPipeline(t *testing.T, executor string, who contender) *pipeline {
	p := &pipeline{benchRig: newBenchRig(t, executor, who)}
	p.addProject()
	p.buildArtifacts()
	p.start(p.timedConfig())
	p.fillCache()
	p.link.isSlow.Store(true)
	return p
}

func (p *pipeline) addProject() {
	source, files := benchGoSource(p.T), map[string]string{}
	err := fs.WalkDir(os.DirFS(source), benchSize("cmd", "cmd/gofmt"), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.Contains(name, "/.git") {
			return err
		}
		content, err := os.ReadFile(filepath.Join(source, name))
		files[name] = string(content)
		return err
	})
	if err == nil {
		p.project, err = p.GitLab.AddProject("bench/app", files)
	}
	if err != nil {
		p.T.Fatal(err)
	}
}

// buildArtifacts runs the earlier jobs. They are not timed, so Berth's shell executor runs them for every contender.
func (p *pipeline) buildArtifacts() {
	builder := p.otherHost()
	builder.Program = ""
	defer builder.Start(rig.Config{}).Kill()
	for number := range 3 {
		name := fmt.Sprint("part", number)
		job := builder.Enqueue(gitlabsim.Spec{
			Script:    []string{fmt.Sprintf("head -c %d /dev/urandom >%s", pipelineArtifactBytes(), name)},
			Artifacts: []gitlab.Artifact{{Paths: []string{name}}},
		})
		benchSuccess(p.T, job)
		p.needs = append(p.needs, job.Job)
	}
}

const sumOfCache = "find deps -type f | sort | xargs cat | md5sum"

var pipelineCache = []gitlab.Cache{{Key: "deps", Paths: []string{"deps", "deps.sum"}}}

// fillCache runs the project's first job.
func (p *pipeline) fillCache() {
	p.bucket.Put("caches/library.tar", []byte(command(p.T, "tar", "-C", benchGoSource(p.T), "--exclude=./cmd", "-c", benchSize(".", "net"))))
	benchSuccess(p.T, p.Enqueue(gitlabsim.Spec{Project: p.project, Cache: pipelineCache, Script: []string{
		"mkdir -p deps/library",
		p.fetch("/caches/library.tar") + " | tar -x -C deps/library",
		fmt.Sprintf("for n in $(seq %d); do head -c 1000000 /dev/urandom >deps/archive$n; done", benchSize(100, 10)),
		sumOfCache + " >deps.sum",
	}}))
	p.bucket.Delete("caches/library.tar")
}

// runRounds returns the medians of some jobs, each on a new commit. An empty image means the default one.
func (p *pipeline) runRounds(image func() string) (outside time.Duration, cacheBytes int64) {
	var (
		times   []time.Duration
		traffic []int64
	)
	for range benchSize(2, 1) {
		p.commits++
		if err := p.project.Commit(map[string]string{"VERSION": strconv.Itoa(p.commits)}); err != nil {
			p.T.Fatal(err)
		}
		spec := p.job(image())
		time.Sleep(benchSize(benchPause, 0))
		p.bucket.TakeTraffic()
		got := benchSuccess(p.T, p.Enqueue(spec))
		before, after := p.markedAt("start").Sub(got.Accepted), got.Finished.Sub(p.markedAt("end"))
		p.T.Logf("%.2f s before the script, and %.2f s after it", before.Seconds(), after.Seconds())
		moved := p.bucket.TakeTraffic()
		times, traffic = append(times, before+after), append(traffic, moved.Up+moved.Down)
	}
	return median(times), median(traffic)
}

// job checks that it has the newest commit, the artifacts and the last job's cache.
func (p *pipeline) job(image string) gitlabsim.Spec {
	return gitlabsim.Spec{
		Project: p.project, Image: image, Needs: p.needs, Cache: pipelineCache, Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}},
		Script: []string{
			p.mark("start"),
			fmt.Sprintf("test $(cat VERSION) = %d; test $(cat part? | wc -c) = %d", p.commits, len(p.needs)*pipelineArtifactBytes()),
			sumOfCache + " | cmp - deps.sum",
			fmt.Sprintf("head -c 1000000 /dev/urandom >deps/archive%d", p.commits),
			fmt.Sprintf("for name in $(find deps/library -type f | sort | awk 'NR %% 100 == %d'); do echo edited >>$name; done", p.commits),
			sumOfCache + " >deps.sum",
			fmt.Sprintf("head -c %d /dev/urandom >out", pipelineArtifactBytes()),
			p.mark("end"),
		},
	}
}

var agentCommand = regexp.MustCompile(`(berth-agent|agent)\x00(helper|docker|host)\x00`)

// watchAgentMemory samples the highest resident memory of any job's agent, until the result is called.
func watchAgentMemory(t *testing.T) (peakMiB func() float64) {
	stop, result := make(chan struct{}), make(chan float64, 1)
	go func() {
		peak := 0.0
		for {
			commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
			for _, file := range commands {
				if line, _ := os.ReadFile(file); agentCommand.Match(line) {
					pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
					usage, _ := rig.UsageOf(pid) // it may have ended
					peak = max(peak, usage.PeakMiB)
				}
			}
			select {
			case <-time.After(200 * time.Millisecond):
			case <-t.Context().Done():
				return
			case <-stop:
				result <- peak
				return
			}
		}
	}()
	return func() float64 {
		close(stop)
		return <-result
	}
}

// serveSlowBusybox returns a new image of busybox, whose first request takes slowPull.
func serveSlowBusybox(t *testing.T) string {
	content := repository{}
	content["manifests/1"] = content.addImage(t, runtime.GOARCH, "bin/busybox", staticShell(t), strings.Fields(command(t, "/bin/busybox", "--list"))...)
	delay := sync.OnceFunc(func() { time.Sleep(slowPull) })
	return content.serve(t, func(http.ResponseWriter, *http.Request) bool {
		delay()
		return false
	})
}
