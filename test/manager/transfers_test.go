package manager

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

// A damage answers a download in place of the whole archive.
type damage func(w http.ResponseWriter, whole []byte)

func cutWithLength(w http.ResponseWriter, whole []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(whole)))
	cutShort(w, whole)
}

func cutShort(w http.ResponseWriter, whole []byte) { _, _ = w.Write(whole[:len(whole)/2]) }

func flipABit(w http.ResponseWriter, whole []byte) {
	flipped := bytes.Clone(whole)
	flipped[len(flipped)*3/5] ^= 1
	_, _ = w.Write(flipped)
}

func signInPage(w http.ResponseWriter, _ []byte) { _, _ = io.WriteString(w, "<html>Sign in</html>") }

var damages = map[string]damage{"cut with a length": cutWithLength, "cut without one": cutShort, "corrupt": flipABit, "a web page": signInPage}

// faultyBucket keeps objects by their keys, and can damage their downloads.
type faultyBucket struct {
	mu      sync.Mutex
	objects map[string][]byte
	// The next downloads of the key "main", this many, are damaged. Saving the object ends that.
	damage    damage
	downloads int
}

func startWithBucket(b *bench) *faultyBucket {
	bucket := &faultyBucket{objects: map[string][]byte{}}
	server := httptest.NewServer(bucket)
	b.T.Cleanup(server.Close)
	b.Start(rig.Config{Tail: fmt.Sprintf("[runners.cache]\nType = 's3'\n"+
		"s3 = {ServerAddress = %q, Insecure = true, BucketName = 'caches', BucketLocation = 'here', AccessKey = 'a', SecretKey = 's'}", server.Listener.Addr())})
	return bucket
}

func (f *faultyBucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := path.Base(r.URL.Path)
	if strings.Contains(r.URL.Path, "/delta/") {
		key += " delta"
	}
	switch object, found := f.objects[key]; {
	case r.Method == http.MethodPut:
		f.objects[key], _ = io.ReadAll(r.Body)
		f.downloads = 0
	case !found:
		w.WriteHeader(http.StatusNotFound)
	case key == "main" && f.downloads > 0:
		f.downloads--
		f.damage(w, object)
	default:
		_, _ = w.Write(object)
	}
}

func (f *faultyBucket) damageNext(downloads int, with damage) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.downloads, f.damage = downloads, with
}

const (
	listVendor = `echo "found=$(ls vendor | xargs)"`
	fillVendor = "mkdir -p vendor; for n in 1 2 3 4 5 6; do head -c 200000 /dev/urandom > vendor/$n; done"
	foundAll   = "found=1 2 3 4 5 6"
)

func withCache(key string, script ...string) gitlabsim.Spec {
	return gitlabsim.Spec{Cache: []gitlab.Cache{{Key: key, Paths: []string{"vendor"}}}, Script: script}
}

func TestACacheThatArrivesDamagedIsDownloadedAgain(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"zip", "tarzstd"} {
		t.Run(format, func(t *testing.T) {
			b := newBench(t)
			bucket := startWithBucket(b)
			first := withCache("main", fillVendor)
			first.Variables = []gitlab.Variable{{Key: "CACHE_COMPRESSION_FORMAT", Value: format}}
			b.Enqueue(first).Expect(rig.Want{})
			for name, damage := range damages {
				t.Log(name)
				bucket.damageNext(1, damage)
				b.Enqueue(withCache("main", listVendor)).Expect(rig.Want{Lines: []string{foundAll}, Once: []string{"The cache is unchanged"}})
			}
		})
	}
}

func TestACacheThatStaysDamagedIsRemovedAndReplaced(t *testing.T) {
	b := newBench(t)
	bucket := startWithBucket(b)
	b.Enqueue(withCache("fallback", "mkdir vendor; touch vendor/other")).Expect(rig.Want{})
	b.Enqueue(withCache("main", fillVendor)).Expect(rig.Want{})

	bucket.damageNext(100, cutShort)
	spec := withCache("main", listVendor, "rm vendor/other", fillVendor)
	spec.Cache[0].FallbackKeys = []string{"fallback"}
	b.Enqueue(spec).Expect(rig.Want{Lines: []string{"found=other"}, Once: []string{"could not be restored", "Created cache"}})
	b.Enqueue(withCache("main", listVendor)).Expect(rig.Want{Lines: []string{foundAll}})
}

func TestACacheThatIsOnlyPartlyRestoredIsNotSaved(t *testing.T) {
	b := newBench(t)
	startWithBucket(b)
	project, err := b.GitLab.AddProject("group/vendoring", map[string]string{"vendor/1": "which the cache replaces"})
	must(t, err)
	inProject := func(spec gitlabsim.Spec, hook string) rig.Job {
		spec.Project = project
		spec.Cache[0].Paths = []string{"vendor/1", "vendor/last/file"}
		spec.Edit = func(payload *gitlab.Payload) {
			payload.Hooks = []gitlab.Step{{Name: "pre_get_sources_script", Script: []string{hook}}}
		}
		return b.Enqueue(spec)
	}
	inProject(withCache("main", "mkdir vendor/last; echo whole > vendor/last/file"), "true").Expect(rig.Want{})

	spec := withCache("main", "touch vendor/1 unrelated")
	spec.Variables = []gitlab.Variable{{Key: "GIT_CLEAN_FLAGS", Value: "none"}}
	spec.Cache = append(spec.Cache, gitlab.Cache{Key: "unrelated", Paths: []string{"unrelated"}})
	inProject(spec, `mkdir -p vendor; rm -rf vendor/last; ln -s "$HOME" vendor/last`).
		Expect(rig.Want{Once: []string{"The cache was not saved: it was only partly restored", "Created cache"}})
	inProject(withCache("main", "cat vendor/last/file"), "true").Expect(rig.Want{Lines: []string{"whole"}})
}

// failArtifactCalls answers the next calls of that method on the artifact route. It returns the count of all such calls.
func (b *bench) failArtifactCalls(method string, calls int32, answer func(http.ResponseWriter)) *atomic.Int32 {
	var seen atomic.Int32
	b.intercept(func(w http.ResponseWriter, c call, pass func()) {
		if c.Method != method || !strings.HasSuffix(c.URL.Path, "/artifacts") || seen.Add(1) > calls {
			pass()
			return
		}
		_, _ = io.Copy(io.Discard, c.Body)
		answer(w)
	})
	return &seen
}

func withArtifact(script ...string) gitlabsim.Spec {
	return gitlabsim.Spec{Artifacts: []gitlab.Artifact{{Paths: []string{"vendor"}}}, Script: script}
}

func TestADamagedArtifactIsDownloadedThreeTimes(t *testing.T) {
	b := newBench(t)
	b.Start(rig.Config{})
	build := b.Enqueue(withArtifact(fillVendor))
	whole := build.Expect(rig.Want{}).Artifacts["archive"]
	use := gitlabsim.Spec{Needs: []*gitlabsim.Job{build.Job}, Script: []string{listVendor}}
	for name, damage := range damages {
		t.Log(name)
		b.failArtifactCalls(http.MethodGet, 2, func(w http.ResponseWriter) { damage(w, whole) })
		b.Enqueue(use).Expect(rig.Want{Lines: []string{foundAll}})
	}
	b.failArtifactCalls(http.MethodGet, 3, func(w http.ResponseWriter) { w.WriteHeader(http.StatusBadRequest) })
	b.Enqueue(use).Expect(rig.Want{Lines: []string{foundAll}})

	downloads := b.failArtifactCalls(http.MethodGet, 100, func(w http.ResponseWriter) { flipABit(w, whole) })
	b.Enqueue(use).Expect(rig.Want{State: gitlab.Failed, Lacks: []string{"found="}})
	if downloads.Load() != 3 {
		t.Errorf("%d downloads", downloads.Load())
	}
}

func TestAnUploadIsSentAgainUnlessItsRefusalIsFinal(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		code              int
		refusals, uploads int32
		state             gitlab.State
	}{
		"a proxy's page":          {http.StatusOK, 1, 2, gitlab.Success},
		"a passing storage error": {http.StatusBadRequest, 2, 3, gitlab.Success},
		"a lasting one":           {http.StatusBadRequest, 100, 3, gitlab.Failed},
		"too large":               {http.StatusRequestEntityTooLarge, 100, 1, gitlab.Failed},
		"forbidden":               {http.StatusForbidden, 100, 1, gitlab.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			uploads := b.failArtifactCalls(http.MethodPost, c.refusals, func(w http.ResponseWriter) {
				if c.code == http.StatusOK {
					signInPage(w, nil)
					return
				}
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(c.code)
				fmt.Fprintf(w, `{"message":"%d %s"}`, c.code, http.StatusText(c.code))
			})
			b.Start(rig.Config{})
			got := b.Enqueue(withArtifact("touch vendor")).Expect(rig.Want{State: c.state})
			if stored := len(got.Artifacts) == 1; stored != (c.state == gitlab.Success) || uploads.Load() != c.uploads {
				t.Errorf("%d uploads left %d artifacts", uploads.Load(), len(got.Artifacts))
			}
		})
	}
}

func TestNothingIsPackedFromAFolderThatTheJobReplacedWithALink(t *testing.T) {
	t.Parallel()
	for name, replaced := range map[string]string{"the project": "$CI_PROJECT_DIR", "its parent": "${CI_PROJECT_DIR%/*}", "its temporary folder": "$CI_PROJECT_DIR.tmp"} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			disk := filepath.Join(b.Dir, "disk")
			must(t, os.Mkdir(disk, 0o755))
			must(t, os.Symlink(disk, filepath.Join(b.Dir, "linked")))
			b.Start(rig.Config{Runner: fmt.Sprintf("builds_dir = %q", filepath.Join(b.Dir, "linked"))})
			b.Enqueue(withArtifact("touch vendor")).Expect(rig.Want{Once: []string{"Uploaded"}})

			spec := withArtifact("touch vendor", fmt.Sprintf(`mv "%[1]s" %[2]s; ln -s %[2]s "%[1]s"`, replaced, filepath.Join(b.Dir, "outside")))
			spec.Cache = []gitlab.Cache{{Key: "main", Paths: []string{"vendor"}}}
			got := b.Enqueue(spec).Expect(rig.Want{State: gitlab.Failed, Once: []string{"uploading the archive artifact: a job has replaced the folder"}})
			// A cache on disk needs no temporary folder.
			if cached := strings.Contains(got.Text(), "Created cache"); len(got.Artifacts) > 0 || cached != strings.HasSuffix(replaced, ".tmp") {
				t.Errorf("%d artifacts after:\n%s", len(got.Artifacts), got.Text())
			}
		})
	}
}

func TestAJobRidesOutAFaultOfTheArtifactRouteAlone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		code  int
		lasts time.Duration
	}{
		"an outage":         {http.StatusServiceUnavailable, 12 * time.Second},
		"a proxy's refusal": {http.StatusForbidden, 500 * time.Millisecond},
	} {
		for _, method := range []string{http.MethodPost, http.MethodGet} {
			t.Run(name+" of "+method, func(t *testing.T) {
				b := newBench(t)
				began := sync.OnceValue(time.Now)
				b.intercept(func(w http.ResponseWriter, call call, pass func()) {
					if call.Method != method || !strings.HasSuffix(call.URL.Path, "/artifacts") || time.Since(began()) > c.lasts {
						pass()
						return
					}
					http.Error(w, "<html>Not now</html>", c.code)
				})
				b.Start(rig.Config{})
				build := b.Enqueue(withArtifact(fillVendor))
				b.Enqueue(gitlabsim.Spec{Needs: []*gitlabsim.Job{build.Job}, Script: []string{listVendor}}).Expect(rig.Want{Lines: []string{foundAll}})
				build.Expect(rig.Want{})
			})
		}
	}
}
