//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// containerRigs start a rig for each executor that has a helper.
var containerRigs = map[string]func(*testing.T, gitlabsim.Options) *rig.Rig{
	"docker": func(t *testing.T, options gitlabsim.Options) *rig.Rig { return newEngineWith(t, options).Rig },
	"kubernetes": func(t *testing.T, options gitlabsim.Options) *rig.Rig {
		return newClusterWith(t, clusterOptions{gitlab: options}).Rig
	},
}

// signalAfter returns a channel that is closed once GitLab has answered a request that matches.
func signalAfter(options *gitlabsim.Options, matches func(*http.Request) bool) <-chan struct{} {
	answered := make(chan struct{})
	signal := sync.OnceFunc(func() { close(answered) })
	options.Wrap = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(w, r)
			if matches(r) {
				signal()
			}
		})
	}
	return answered
}

func TestDownloadsRunWhileTheImageIsPulled(t *testing.T) {
	t.Parallel()
	for name, newRig := range containerRigs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var options gitlabsim.Options
			downloaded := signalAfter(&options, func(r *http.Request) bool {
				return r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/artifacts")
			})
			r := newRig(t, options)
			r.Start(rig.Config{})
			// The registry answers only once the job has begun without its image.
			image := serveImage(t, "bin/sh", staticShell(t), func(http.ResponseWriter, *http.Request) bool {
				select {
				case <-downloaded:
				case <-t.Context().Done():
				}
				return false
			})
			build := r.Enqueue(gitlabsim.Spec{Script: []string{"echo built >out"}, Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}}})
			got := r.Enqueue(gitlabsim.Spec{Image: image, Needs: []*gitlabsim.Job{build.Job}, Script: []string{`read a <README.md; read b <out; echo "$a $b"`}}).
				Expect(rig.Want{Lines: []string{"hello built"}, Once: []string{"Running with berth", "Starting the job"}})
			if name == "docker" && !rig.HasItsChecksum(got) {
				t.Errorf("the checksum is %s:\n%s", got.Checksum, got.Text())
			}
		})
	}
}

func TestAJobWhosePullFailsMovesThoughItsAgentHasStarted(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	for name, newRig := range containerRigs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var options gitlabsim.Options
			fetched := signalAfter(&options, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/git-upload-pack") })
			broken := serveImage(t, "bin/sh", nil, func(w http.ResponseWriter, _ *http.Request) bool {
				select {
				case <-fetched:
				case <-t.Context().Done():
				}
				w.WriteHeader(http.StatusServiceUnavailable)
				return true
			})
			settings := fmt.Sprintf("image = %q", broken)
			if name == "kubernetes" {
				settings += ", poll_timeout = 25"
			}
			r := newRig(t, options)
			r.Start(rig.Config{
				Runner: `post_get_sources_script = "echo 'hook' ran"`,
				Tail:   fmt.Sprintf("[[runners.cells]]\nname = 'broken'\n%s = {%s}\n[[runners.cells]]\nname = 'whole'", name, settings),
			})
			r.Script("echo 'script' ran").Expect(rig.Want{
				Lines: []string{"Using cell whole"},
				Once:  []string{"Leaving cell broken", "Starting the job", "Getting source", "hook ran", "script ran"},
			})
		})
	}
}

func TestAHelperWithLittleMemoryMovesALargeCacheAndArtifacts(t *testing.T) {
	leaveToReleaseCheck(t)
	t.Parallel()
	c, store := newCluster(t), newBucket(t)
	c.Incremental = true
	c.Start(rig.Config{Table: `helper_memory_limit = "48Mi"`, Tail: store.table(secretKey)})
	spec := gitlabsim.Spec{
		Cache:     []gitlab.Cache{{Key: "deps", Paths: []string{"vendor"}}},
		Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}},
		Script: []string{
			"mkdir vendor; head -c 80000000 /dev/urandom >vendor/blob; for n in $(seq 5000); do echo $n >vendor/$n; done",
			"head -c 30000000 /dev/urandom >out; md5sum vendor/blob out >vendor/sums",
		},
	}
	first := c.Enqueue(spec)
	spec.Needs, spec.Script = []*gitlabsim.Job{first.Job}, []string{"md5sum -c vendor/sums; echo changed >vendor/1"}
	c.Enqueue(spec).Expect(rig.Want{Once: []string{"only its changes", "Uploaded"}, Lacks: []string{"WARNING"}})
	first.Expect(rig.Want{Once: []string{"Created cache"}})
}
