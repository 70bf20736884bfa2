package drill

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/berth-ci/berth/internal/agent"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/shell"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// The shell executor runs this program as its agent.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "agent" {
		os.Exit(agent.Main(os.Args[2:]))
	}
	m.Run()
}

// cutOff sends its agents to an address at which nothing listens.
type cutOff struct {
	executor.Executor
	url string
}

func (e cutOff) Place(ctx context.Context, order executor.PlaceRequest) (executor.Placement, error) {
	plan := order.Plan
	plan.GitLab.URL = e.url
	return e.Executor.Place(ctx, order)
}

func TestAProbeWithNoRouteStopsTheDrillWithAdvice(t *testing.T) {
	t.Setenv("NO_PROXY", "") // so that it is restored
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	closed.Close()
	file, _, err := config.ParseTemplate("config.toml", []byte("[[runners]]\nexecutor = 'kubernetes'"))
	if err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	err = Run(t.Context(), Options{
		Configs: []*config.Config{file}, ConfigPath: "config.toml", Image: "sh", AdvertiseAddress: "127.0.0.1",
		Display: NewDisplay(&output), Log: slog.New(slog.DiscardHandler),
		NewOpener: func(shell.Options, prometheus.Registerer) executor.Opener {
			return func(_ context.Context, settings executor.Settings) (executor.Executor, error) {
				host, err := shell.Open(settings, shell.Options{StateDir: t.TempDir()})
				return cutOff{host, "http://" + closed.Addr().String()}, err
			}
		},
	})
	if err == nil {
		t.Error("the drill passed")
	}
	for _, want := range []string{"waiting for a job to start", "jobs cannot reach the drill", "connection refused", "--advertise-address", "1 failed, 9 not tried"} {
		if !strings.Contains(output.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &output)
		}
	}
}

func TestIsolateKeepsTheBucketButNotItsPrefix(t *testing.T) {
	entry := config.Runner{Executor: config.ExecutorKubernetes, BuildsDir: "/ci", Cache: config.Cache{Type: "s3", Path: "ci/", Shared: true}}
	first, second := isolate(entry, overrides{}), isolate(entry, overrides{})
	if !strings.HasPrefix(first.Cache.Path, "ci/berth-drill-") || first.Cache.Path == second.Cache.Path {
		t.Errorf("two drills have the cache paths %q and %q", first.Cache.Path, second.Cache.Path)
	}
	if first.BuildsDir != "/ci" || !first.Cache.HasBucket() {
		t.Errorf("the pods' settings became %+v", first)
	}
}

func TestBypassProxies(t *testing.T) {
	for name, test := range map[string]struct{ entry, manager, want string }{
		"the host is the only exception":       {"A=b", "", "drill.test"},
		"the manager's exceptions stay":        {"A=b", "s3.test", "s3.test,drill.test"},
		"the entry's exceptions replace those": {"No_Proxy=own.test", "s3.test", "own.test,drill.test"},
		"a wildcard stands alone":              {"no_proxy=*", "", "*"},
	} {
		want := []string{test.entry, "no_proxy=" + test.want, "NO_PROXY=" + test.want}
		if diff := cmp.Diff(want, bypassProxies([]string{test.entry}, test.manager, "drill.test")); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestListenFor(t *testing.T) {
	local := []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}
	for advertised, want := range map[string][2]string{
		"192.0.2.1":        {"192.0.2.1:0", "192.0.2.1"},
		"192.0.2.1:8080":   {"192.0.2.1:8080", "192.0.2.1"},
		"2001:db8::1":      {"[2001:db8::1]:0", "2001:db8::1"},
		"[2001:db8::1]:80": {"[2001:db8::1]:80", "2001:db8::1"},
		"192.0.2.2:8080":   {":8080", "192.0.2.2"},
		"Laptop.test":      {":0", "Laptop.test"},
		"0.0.0.0":          {},
		":8080":            {},
		"laptop:99999":     {},
		"http://laptop":    {},
	} {
		listen, host, err := listenFor(advertised, local)
		if got := [2]string{listen, host}; got != want || (err == nil) != (host != "") {
			t.Errorf("listenFor(%q) = %q, %v; want %q", advertised, got, err, want)
		}
	}
}

func TestResultRejects(t *testing.T) {
	want := result{lines: []string{"found: a"}, lacks: []string{"secret"}}
	logged := func(text string) gitlabsim.Snapshot {
		return gitlabsim.Snapshot{State: gitlab.Success, Trace: []byte(text)}
	}
	if err := want.compare(logged("found: a\n")); err != nil {
		t.Fatal(err)
	}
	for complaint, got := range map[string]gitlabsim.Snapshot{
		"ended as failed":  {State: gitlab.Failed, Trace: []byte("found: a\n")},
		"not the log":      {State: gitlab.Success, Trace: []byte("found: a\n"), Checksum: gitlabsim.ChecksumMismatched},
		"lacks the line":   logged("$ echo found: a\n"),
		"repeats the line": logged("found: a\nfound: a\n"),
		`holds "secret"`:   logged("found: a\nthe secret\n"),
	} {
		if err := want.compare(got); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %v, want a complaint with %q", err, complaint)
		}
	}
}
