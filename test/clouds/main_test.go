// Package clouds runs jobs with caches and secrets on the shell executor, against emulators that others wrote: moto for Amazon, and Azurite for Azure.
// The secrets of Google and Azure have no such emulator, and come from secretstest.
package clouds

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// newRig has long polling, so that a job is taken at once.
func newRig(t *testing.T) *rig.Rig { return rig.New(t, gitlabsim.Options{LongPoll: time.Minute}) }

// small goes up in one request, and large in two parts.
const small, large = "1000", "34000000"

// expectRoundTrip saves a cache of that many bytes in a job with a timeout of three hours, and restores it with the host's copy and without. None may warn.
func expectRoundTrip(r *rig.Rig, key, size string) {
	r.T.Helper()
	spec := gitlabsim.Spec{
		Timeout: 3 * time.Hour, Cache: []gitlab.Cache{{Key: key, Paths: []string{"vendor"}}},
		Variables: []gitlab.Variable{{Key: "CACHE_COMPRESSION_LEVEL", Value: "fastest"}},
		Script:    []string{"mkdir vendor; head -c " + size + " /dev/urandom >vendor/blob; cksum vendor/blob >vendor/sum"},
	}
	r.Enqueue(spec).Expect(rig.Want{Once: []string{"Created cache"}, Lacks: []string{"WARNING"}})
	spec.Script = []string{`test "$(cksum vendor/blob)" = "$(cat vendor/sum)"`}
	r.Enqueue(spec).Expect(rig.Want{Once: []string{"The cache is unchanged", "so it is not downloaded"}, Lacks: []string{"WARNING"}})
	spec.Edit = asProtected
	r.Enqueue(spec).Expect(rig.Want{Once: []string{"The cache is unchanged"}, Lacks: []string{"WARNING", "not downloaded"}})
}

// asProtected keeps a job from what the host has kept for others.
func asProtected(payload *gitlab.Payload) { payload.GitInfo.Protected = new(true) }

// expectDelta changes a file of the large cache that expectRoundTrip has saved. The runner's cache must be incremental.
func expectDelta(r *rig.Rig, key string) {
	r.T.Helper()
	spec := gitlabsim.Spec{Cache: []gitlab.Cache{{Key: key, Paths: []string{"vendor"}}}, Script: []string{"echo changed >vendor/sum"}}
	r.Enqueue(spec).Expect(rig.Want{Once: []string{"only its changes"}, Lacks: []string{"WARNING"}})
	spec.Edit, spec.Script = asProtected, []string{"cat vendor/sum"}
	r.Enqueue(spec).Expect(rig.Want{Lines: []string{"changed"}, Once: []string{"only its changes are downloaded"}, Lacks: []string{"WARNING"}})
}

// call returns the body of a successful answer.
func call(t *testing.T, client *http.Client, method, url string, header http.Header, body string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	request.Header = header
	response, err := client.Do(request)
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode/100 != 2 {
		t.Fatalf("%s %s: %s, %v\n%s", method, url, response.Status, err, answer)
	}
	return string(answer)
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	file := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
