//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func unusedAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// startPrometheus scrapes the targets every second, and returns its address.
func startPrometheus(t *testing.T, targets ...string) string {
	t.Helper()
	dir, address := t.TempDir(), unusedAddress(t)
	writeFile(t, dir+"/config.yaml", fmt.Sprintf("{global: {scrape_interval: 1s}, scrape_configs: [{job_name: berth, static_configs: [{targets: [%s]}]}]}",
		`"`+strings.Join(targets, `", "`)+`"`))
	server := exec.Command("prometheus", "--config.file", dir+"/config.yaml", "--storage.tsdb.path", dir+"/data", "--web.listen-address", address)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	return address
}

// hasData reports whether the query gives any number for the time since then.
func hasData(prometheus, query string, since time.Time) (bool, error) {
	response, err := http.PostForm("http://"+prometheus+"/api/v1/query_range",
		url.Values{"query": {query}, "start": {fmt.Sprint(since.Unix())}, "end": {fmt.Sprint(time.Now().Unix())}, "step": {"2"}})
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result json.RawMessage }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		return false, fmt.Errorf("%s: %s", response.Status, answer.Error)
	}
	return regexp.MustCompile(`,"[\d.e+-]+"\]`).Match(answer.Data.Result), nil
}

func TestPrometheusScrapesADrillAndEveryPanelHasData(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c, g, began := newCluster(t), newGroup(t, "instance"), time.Now()
	c.quota("ci", "pods: 3", "")
	pool, drill := g.Start(g.config("", ""), withMetrics...), unusedAddress(t) // a drill takes no machines
	prometheus := startPrometheus(t, drill, strings.TrimPrefix(pool.URL(), "http://"))
	rig.Eventually(t, "the first scrape", func() bool {
		found, _ := hasData(prometheus, "berth_pool_machines", began)
		return found
	})

	scraped := make(chan string, 1)
	go func() {
		var last []byte
		for t.Context().Err() == nil && !strings.Contains(string(last), "berth_job_stage_seconds") {
			time.Sleep(500 * time.Millisecond)
			last, _ = exec.Command("busybox", "wget", "-qO-", "http://"+drill+"/metrics").Output()
		}
		scraped <- string(last)
	}()
	if output, passed := c.Berth(rig.Config{}, "drill", "--jobs", "12", "--listen-address", drill); !passed {
		t.Fatalf("the drill failed:\n%s", output)
	}
	for _, metrics := range []string{<-scraped, pool.Metrics()} {
		check := exec.Command("promtool", "check", "metrics")
		check.Stdin = strings.NewReader(metrics)
		if output, err := check.CombinedOutput(); err != nil {
			t.Errorf("promtool: %v\n%s", err, output)
		}
	}

	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	if text, err := os.ReadFile("../../deploy/dashboards/berth.json"); err != nil || json.Unmarshal(text, &dashboard) != nil || len(dashboard.Panels) < 10 {
		t.Fatalf("the dashboard has %d panels (%v)", len(dashboard.Panels), err)
	}
	// A panel for an executor that is not in use shows 0. Here it has to show more.
	asGrafana := strings.NewReplacer("$runner", ".*", "$__rate_interval", "30s", " or on () vector(0)", "")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			if found, err := hasData(prometheus, asGrafana.Replace(target.Expr), began); !found {
				t.Errorf("%s: no data (%v) for %s", panel.Title, err, target.Expr)
			}
		}
	}
}

func TestAJobIsToldWhatItUsed(t *testing.T) {
	const allocated = 200
	test := func(t *testing.T, r *rig.Rig, table string, parts ...string) {
		r.Start(rig.Config{Table: table, Runner: `cache_dir = "/cache"`})
		got := r.Enqueue(gitlabsim.Spec{
			Cache: []gitlab.Cache{{Key: "key", Paths: []string{"README.md"}}},
			// The file only fills the page cache, which must not count.
			Script: []string{"dd if=/dev/zero of=large bs=1M count=150", fmt.Sprintf("dd if=/dev/zero of=/dev/null bs=%dM count=5", allocated)},
		}).Expect(rig.Want{})
		expectText(t, got.Text(), append(parts, "Time and resources", "get_sources ", "step_script ", "limit 512 MiB)", "limit 500m)", "throttled ")...)
		var peak float64
		if match := regexp.MustCompile(`memory +peak (\d+) MiB`).FindStringSubmatch(got.Text()); match != nil {
			peak, _ = strconv.ParseFloat(match[1], 64)
		}
		if t.Logf("%v MiB are reported for %d", peak, allocated); peak < 0.85*allocated || peak > 1.15*allocated {
			t.Errorf("that is not within 15%%:\n%s", got.Text())
		}
	}
	t.Run("kubernetes", func(t *testing.T) {
		t.Parallel()
		test(t, newCluster(t).Rig, "memory_request = '32Mi'\nmemory_request_overwrite_max_allowed = '1Gi'\nmemory_limit = '512Mi'\ncpu_limit = '500m'\ncpu_request = '10m'",
			"(request 32 MiB, ", "would fit it better: set KUBERNETES_MEMORY_REQUEST")
	})
	t.Run("docker", func(t *testing.T) {
		t.Parallel()
		test(t, newEngine(t).Rig, "memory = '512m'\ncpus = '0.5'\nvolumes = ['/cache']", ": miss", ": saved, 1 KiB")
	})
}
