//go:build e2e && release

package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/agent/store/storetest"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var (
	gitlabRunner       = flag.String("gitlab-runner", "", "a gitlab-runner for TestPipeline to measure too")
	gitlabRunnerHelper = flag.String("gitlab-runner-helper", "", "its helper image, which the test bed must have")
)

const (
	pipelineRounds = 4
	// slowPull is how long the registry takes in TestPipelineBehindASlowPull.
	slowPull = 3 * time.Second
	// maxAgentMiB is the one figure that is judged.
	maxAgentMiB = 100
)

// pipeline is a project whose job checks out Go's cmd folder, takes three artifacts of 20 MB, and restores a cache of the rest of
// Go's source and 100 MB of archives. It changes one in a hundred of the cache's files, and uploads 20 MB.
type pipeline struct {
	*rig.Rig
	link    *link
	bucket  *storetest.Bucket
	project *gitlabsim.Project
	needs   []*gitlabsim.Job
	// marks has the times at which a script has asked for /mark/NAME.
	marks sync.Map
}

// A contender is a runner with its settings.
type contender struct {
	name        string
	isUpstream  bool
	incremental bool
}

func contenders() []contender {
	all := []contender{{name: "berth"}, {name: "incremental", incremental: true}}
	if *gitlabRunner != "" {
		all = append(all, contender{name: "gitlab-runner", isUpstream: true})
	}
	return all
}

func newPipeline(t *testing.T, executor string, who contender) *pipeline {
	p := &pipeline{link: &link{}, bucket: &storetest.Bucket{}}
	options := gitlabsim.Options{Listen: nodeIP + ":0", LongPoll: 50 * time.Second, Wrap: func(next http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.HandleFunc("/mark/{name}", func(_ http.ResponseWriter, r *http.Request) { p.marks.Store(r.PathValue("name"), time.Now()) })
		mux.Handle("/caches/", p.link.carry(p.bucket))
		mux.Handle("/", p.link.carry(next))
		return mux
	}}
	if newRig, inContainers := containerRigs[executor]; inContainers {
		p.Rig = newRig(t, options)
	} else {
		p.Rig = rig.New(t, options)
	}
	p.Incremental = who.incremental
	config := rig.Config{Concurrent: 1, Global: "check_interval = 1", Tail: fmt.Sprintf("[runners.cache]\nType = 's3'\nShared = true\n"+
		"s3 = {ServerAddress = %q, Insecure = true, BucketName = 'caches', BucketLocation = 'here', AccessKey = 'a', SecretKey = 's'}",
		strings.TrimPrefix(p.GitLab.URL(), "http://"))}
	if who.isUpstream {
		p.Program = *gitlabRunner
		p.Env = append(p.Env, "PATH="+filepath.Dir(p.Program)+":"+os.Getenv("PATH"), "KUBECONFIG="+os.Getenv("KUBECONFIG"))
		config.Table = fmt.Sprintf("helper_image = %q", *gitlabRunnerHelper)
		if executor == "kubernetes" {
			config.Table += "\npoll_interval = 1"
		}
	}
	p.Launch(p.TOML(config))
	p.seed()
	return p
}

// seed makes the project, the earlier jobs' artifacts and the first cache.
func (p *pipeline) seed() {
	source := filepath.Join(command(p.T, "go", "env", "GOROOT"), "src")
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(source), "cmd", func(name string, entry fs.DirEntry, err error) error {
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
	p.bucket.Put("caches/library.tar", []byte(command(p.T, "tar", "-C", source, "--exclude=./cmd", "-c", ".")))
	for number := range 3 {
		name := fmt.Sprint("part", number)
		built := p.run(gitlabsim.Spec{Script: []string{"head -c 20000000 /dev/urandom >" + name}, Artifacts: []gitlab.Artifact{{Paths: []string{name}}}})
		p.needs = append(p.needs, built.Job)
	}
	p.run(gitlabsim.Spec{Project: p.project, Cache: pipelineCache, Script: []string{
		"mkdir -p deps/library",
		"busybox wget -qO- " + p.GitLab.URL() + "/caches/library.tar | tar -x -C deps/library",
		"for n in $(seq 100); do head -c 1000000 /dev/urandom >deps/archive$n; done",
		sumOfCache + " >deps.sum",
	}})
}

const sumOfCache = "find deps -type f | sort | xargs cat | md5sum"

var pipelineCache = []gitlab.Cache{{Key: "deps", Paths: []string{"deps", "deps.sum"}}}

func (p *pipeline) run(spec gitlabsim.Spec) rig.Job {
	job := p.Enqueue(spec)
	select {
	case <-job.Done():
	case <-time.After(rig.Patience):
	}
	if got := job.Snapshot(); got.State != gitlab.Success {
		p.T.Fatalf("a job is %s:\n%s", got.State, got.Text())
	}
	return job
}

// round is what one job has cost.
type round struct {
	before, after time.Duration
	cacheBytes    int64
}

// runRound builds a new commit, in the default image if image is empty.
func (p *pipeline) runRound(number int, image string) round {
	if err := p.project.Commit(map[string]string{"VERSION": strconv.Itoa(number)}); err != nil {
		p.T.Fatal(err)
	}
	time.Sleep(2 * time.Second) // for the last job's clean-up
	p.bucket.TakeTraffic()
	mark := func(name string) string { return "busybox wget -qO- " + p.GitLab.URL() + "/mark/" + name }
	got := p.run(gitlabsim.Spec{
		Project: p.project, Image: image, Needs: p.needs, Cache: pipelineCache, Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}},
		Script: []string{
			mark("start"),
			fmt.Sprintf("test $(cat VERSION) = %d; test $(cat part? | wc -c) = 60000000", number),
			sumOfCache + " | cmp - deps.sum",
			fmt.Sprintf("head -c 1000000 /dev/urandom >deps/archive%d", number),
			fmt.Sprintf("for name in $(find deps/library -type f | sort | awk 'NR %% 100 == %d'); do echo edited >>$name; done", number),
			sumOfCache + " >deps.sum",
			"head -c 20000000 /dev/urandom >out",
			mark("end"),
		},
	}).Snapshot()
	start, _ := p.marks.Load("start")
	end, _ := p.marks.Load("end")
	traffic := p.bucket.TakeTraffic()
	return round{start.(time.Time).Sub(got.Accepted), got.Finished.Sub(end.(time.Time)), traffic.Up + traffic.Down}
}

// measure runs the rounds over the slow link, and prints the medians.
func (p *pipeline) measure(who contender, image func() string) {
	p.link.isSlow.Store(true)
	peakMiB := watchAgentMemory(p.T)
	var before, after, total, megabytes []float64
	for number := range pipelineRounds {
		r := p.runRound(number+1, image())
		before = append(before, r.before.Seconds())
		after = append(after, r.after.Seconds())
		total = append(total, (r.before + r.after).Seconds())
		megabytes = append(megabytes, float64(r.cacheBytes)/1e6)
	}
	p.T.Logf("%.2f s outside the script (%.2f before, %.2f after), %.0f MB of cache traffic", median(total), median(before), median(after), median(megabytes))
	if peak := peakMiB(); !who.isUpstream {
		p.T.Logf("the agent peaked at %d MiB", peak)
		if peak == 0 || peak > maxAgentMiB {
			p.T.Errorf("want a peak of at most %d MiB", maxAgentMiB)
		}
	}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

var (
	agentCommand = regexp.MustCompile(`(berth-agent|agent)\x00(helper|docker|host)\x00`)
	peakMemory   = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)
)

// watchAgentMemory samples the highest resident memory of any job's agent, until the result is called.
func watchAgentMemory(t *testing.T) (peakMiB func() int) {
	stop, result := make(chan struct{}), make(chan int, 1)
	go func() {
		peak := 0
		for {
			commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
			for _, file := range commands {
				if line, _ := os.ReadFile(file); agentCommand.Match(line) {
					status, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "status")) // it may have ended
					if match := peakMemory.FindSubmatch(status); match != nil {
						kibibytes, _ := strconv.Atoi(string(match[1]))
						peak = max(peak, kibibytes>>10)
					}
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
	return func() int {
		close(stop)
		return <-result
	}
}

// TestPipeline measures the time that a job of real size spends outside its script. See docs/performance.md.
func TestPipeline(t *testing.T) {
	for _, executor := range []string{"kubernetes", "docker", "shell"} {
		for _, who := range contenders() {
			t.Run(executor+"/"+who.name, func(t *testing.T) {
				newPipeline(t, executor, who).measure(who, func() string { return "" })
			})
		}
	}
}

// TestPipelineBehindASlowPull gives each job an image that its host does not have.
func TestPipelineBehindASlowPull(t *testing.T) {
	for _, executor := range []string{"kubernetes", "docker"} {
		for _, who := range contenders()[1:] {
			t.Run(executor+"/"+who.name, func(t *testing.T) {
				newPipeline(t, executor, who).measure(who, func() string { return serveSlowBusybox(t) })
			})
		}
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
