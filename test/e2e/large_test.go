//go:build e2e && release

package e2e

import (
	"strconv"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// It runs alone, since it keeps a core busy.
func TestAnArtifactOver4GiBTakesNoMemory(t *testing.T) {
	r := rig.New(t, gitlabsim.Options{})
	r.Start(rig.Config{})
	fresh := variables("GIT_STRATEGY", "empty", "ARTIFACT_COMPRESSION_LEVEL", "fast")
	first := r.Enqueue(gitlabsim.Spec{
		Variables: fresh, Script: []string{"truncate -s 4100M large; echo the-end >>large"}, Artifacts: []gitlab.Artifact{{Paths: []string{"large"}}},
	})
	got := r.Enqueue(gitlabsim.Spec{
		Variables: fresh, Needs: []*gitlabsim.Job{first.Job}, Script: []string{"stat -c %s large; tail -c 8 large; rm large", "grep VmHWM /proc/$PPID/status"},
	}).Expect(rig.Want{Lines: []string{strconv.Itoa(4100<<20 + 8), "the-end"}})
	_, peak, _ := strings.Cut(got.Text(), "\nVmHWM:")
	if kib, err := strconv.Atoi(strings.Fields(peak)[0]); err != nil || kib > 100<<10 {
		t.Errorf("the agent's memory peaked at %d KiB (%v)", kib, err)
	}
}
