package manager

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var outages = map[string]gitlabsim.Outage{
	"502": gitlabsim.BadGateway, "429": gitlabsim.Throttled, "hangs": gitlabsim.Hang, "lost replies": gitlabsim.LostReplies,
}

func TestAJobSurvivesAnOutage(t *testing.T) {
	t.Parallel()
	for moment, begins := range map[string]func(call) bool{
		"its checkout": func(c call) bool { return strings.Contains(c.URL.Path, ".git/") },
		"its log": func(c call) bool {
			return c.Method == http.MethodPatch && !strings.HasPrefix(c.Header.Get("Content-Range"), "0-")
		},
		"its upload": func(c call) bool { return strings.HasSuffix(c.URL.Path, "/artifacts") },
		"its result": func(c call) bool { return c.State == gitlab.Success },
	} {
		for kind, outage := range outages {
			t.Run(kind+" from "+moment, func(t *testing.T) {
				b := newBench(t)
				var begun atomic.Bool
				begin := sync.OnceFunc(func() {
					b.GitLab.SetOutage(outage)
					b.GitLab.EndLongPolls() // so that the manager meets it too
					begun.Store(true)
				})
				b.intercept(func(_ http.ResponseWriter, c call, pass func()) {
					if begins(c) {
						begin()
					}
					pass()
				})
				b.Start(rig.Config{Global: neverCheck})
				survivor := gate(b.Rig, gitlabsim.Spec{Artifacts: []gitlab.Artifact{{Paths: []string{"README.md"}}}})
				survivor.letGo()
				rig.Eventually(t, "the outage", begun.Load)
				time.Sleep(3 * time.Second)
				b.GitLab.SetOutage(gitlabsim.None)

				archive := survivor.finish().Artifacts["archive"]
				files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
				must(t, err)
				if text, err := fs.ReadFile(files, "README.md"); string(text) != "hello\n" {
					t.Errorf("the artifact holds %q, %v", text, err)
				}
				b.Script("true").Expect(rig.Want{})
				b.awaitNoState()
			})
		}
	}
}

func TestTheManagersReportOfADeadAgentSurvivesAnOutage(t *testing.T) {
	t.Parallel()
	for kind, outage := range outages {
		t.Run(kind, func(t *testing.T) {
			b := newBench(t)
			b.Start(rig.Config{})
			dead := running(b.Rig)
			b.GitLab.SetOutage(outage)
			must(t, b.agent(dead.Job).Kill())
			dwell()
			b.GitLab.SetOutage(gitlabsim.None)
			dead.Expect(killedAgent)
			b.awaitNoState()
		})
	}
}
