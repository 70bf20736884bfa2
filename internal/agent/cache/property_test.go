package cache

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/agent/archive"
)

// history is a random run of jobs and faults on one key. Every restore is compared with plain copies of what was saved.
type history struct {
	*world
	random *rand.Rand
	hosts  []*host
	// saved has every cache that was ever stored, and the empty tree of a miss.
	saved []tree
	// latest is what a restore must give. After a fault it is nil, and any of saved will do.
	latest tree
	steps  []string
	// deltas counts the saves that stored only changes.
	deltas int
}

func (h *history) logf(format string, args ...any) {
	h.steps = append(h.steps, fmt.Sprintf(format, args...))
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// start restores the cache on a host, and checks it.
func (h *history) start(on int) *testJob {
	j := h.hosts[on].start()
	h.logf("host %d restores: %q", on, &j.logged)
	got := j.tree()
	if h.latest != nil {
		expectEqual(h.t, "the restored files", h.latest, got)
	}
	if !slices.ContainsFunc(h.saved, func(saved tree) bool { return maps.Equal(saved, got) }) {
		h.t.Fatalf("the restored files were never saved together: %q", got)
	}
	return j
}

// edit makes a few changes to the cached folder. Some fail, as when a name's parent is a file, and some keep a file's size and time.
func (h *history) edit(j *testJob) {
	for range h.random.IntN(5) {
		if info, err := j.project.Lstat("deps/ballast"); err != nil || !info.Mode().IsRegular() {
			h.replaceBallast(j)
		}
		name, other := h.randomName(), h.randomName()
		if existing := j.names()[1:]; h.random.IntN(2) == 0 { // without "deps" itself
			name = pick(h.random, existing...)
		}
		content := noise(byte(h.random.Int()), pick(h.random, 0, 10, 10, 10, 3000, 9000))
		before, statErr := j.project.Lstat(name)
		action := h.random.IntN(9)
		h.logf("  action %d on %q and %q", action, name, other)
		switch action {
		case 0, 1:
			_ = errors.Join(j.project.MkdirAll(path.Dir(name), 0o755), j.project.WriteFile(name, content, 0o644))
		case 2:
			if statErr == nil && before.Mode().IsRegular() {
				_ = j.project.WriteFile(name, noise(byte(h.random.Int()), int(before.Size())), 0o644)
				must(h.t, j.project.Chtimes(name, before.ModTime(), before.ModTime()))
			}
		case 3:
			_ = j.project.RemoveAll(name)
		case 4:
			_ = errors.Join(j.project.RemoveAll(name), j.project.Symlink(pick(h.random, "a", "missing"), name))
		case 5:
			_ = errors.Join(j.project.RemoveAll(name), j.project.MkdirAll(name, 0o755))
		case 6:
			_ = j.project.Chmod(name, pick[fs.FileMode](h.random, 0o700, 0o755, 0o555, 0o777))
		case 7:
			_ = j.project.Rename(name, other)
		case 8:
			_ = j.project.Chtimes(name, time.Time{}, time.Unix(h.random.Int64N(2e9), h.random.Int64N(1e9)))
		}
	}
}

// replaceBallast changes so much that the next save is a new base.
func (h *history) replaceBallast(j *testJob) {
	must(h.t, errors.Join(j.project.MkdirAll("deps", 0o755), j.project.RemoveAll("deps/ballast")))
	j.write("deps/ballast", noise(byte(h.random.Int()), 60_000))
}

func (h *history) randomName() string {
	name := "deps"
	for range 1 + h.random.IntN(3) {
		name = path.Join(name, pick(h.random, "a", "a", "b", "\xff\n"))
	}
	return name
}

// save ends a job. An unchanged cache is not stored, whatever has happened to the key meanwhile.
func (h *history) save(j *testJob) {
	files := j.tree()
	summary, err := j.trySave()
	h.logf("saves: %q, %v", summary, err)
	if err != nil || summary == "" {
		return
	}
	if strings.HasSuffix(summary, "of changes") {
		h.deltas++
	}
	h.saved = append(h.saved, files)
	h.latest = files
}

func (h *history) step() {
	first := h.random.IntN(len(h.hosts))
	switch h.random.IntN(14) {
	case 0:
		h.twoWriters(first, (first+1)%len(h.hosts))
	case 1:
		h.writerThatDies(first)
	case 2:
		name := pick(h.random, baseName, deltaName, deltaName)
		h.logf("a lifecycle rule removes the %s", name)
		h.put(name, nil)
		h.latest = nil
	case 3:
		h.damage(pick(h.random, baseName, deltaName, deltaName))
	case 4:
		h.overwriteAsGitLabRunner(first)
	case 5:
		j := h.start(first)
		h.edit(j)
		h.logf("fails, and so does not save")
		j.end()
	default:
		j := h.start(first)
		h.edit(j)
		h.save(j)
	}
}

// twoWriters has two jobs restore and then save. The second save may come in the middle of the first.
func (h *history) twoWriters(first, second int) {
	a, b := h.start(first), h.start(second)
	h.edit(a)
	h.edit(b)
	if h.random.IntN(2) == 0 {
		h.replaceBallast(pick(h.random, a, b))
	}
	overlaps := h.random.IntN(2) == 0
	pending := true
	h.bucket.Intercept = func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut && overlaps && pending {
			pending = false
			h.save(b)
		}
		return false
	}
	h.save(a)
	h.bucket.Intercept = nil
	if pending {
		h.save(b)
	} else {
		h.latest = nil // a delta loses to a new base
	}
}

// writerThatDies has a job stop after none or one of its uploads, and leaves no index.
func (h *history) writerThatDies(on int) {
	j := h.start(on)
	h.edit(j)
	allowed := h.random.IntN(2)
	h.logf("dies after %d uploads", allowed)
	h.bucket.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPut {
			return false
		}
		if allowed--; allowed < 0 {
			w.WriteHeader(http.StatusBadRequest)
		}
		return allowed < 0
	}
	j.caches.toKeep = map[string]keptIndex{}
	j.plan.KeepsProjectDir = false
	h.save(j)
	h.bucket.Intercept = nil
}

func (h *history) damage(name string) {
	content := bytes.Clone(h.get(name))
	// A zip has no checksum for names, modes and times.
	if len(content) == 0 || name == baseName && bytes.HasPrefix(content, []byte("PK")) {
		return
	}
	at := h.random.IntN(len(content))
	if h.random.IntN(2) == 0 {
		content = content[:at]
	} else {
		content[at] ^= 1 << h.random.IntN(8)
	}
	h.logf("the %s is damaged at %d", name, at)
	h.put(name, content)
	h.latest = nil
}

// overwriteAsGitLabRunner replaces the base with a zip, and leaves the delta as it is.
func (h *history) overwriteAsGitLabRunner(on int) {
	j := h.start(on)
	defer j.end()
	h.edit(j)
	h.replaceBallast(j)
	var zip bytes.Buffer
	must(h.t, archive.Pack(h.t.Context(), &zip, j.project, j.names(), archive.Zip, archive.Default))
	h.logf("overwrites the base with a zip")
	h.put(baseName, zip.Bytes())
	h.latest = j.tree()
	h.saved = append(h.saved, h.latest)
}

// runHistory returns how many saves were deltas. One seed in four has the cache on disk, and one in five has Incremental off.
func runHistory(t *testing.T, seed uint64) int {
	w := newWorld(t)
	w.incremental = seed%5 != 4
	if seed%4 == 3 {
		w.cacheDir = t.TempDir()
	}
	h := &history{world: w, random: rand.New(rand.NewPCG(seed, 0)), saved: []tree{{}}, latest: tree{}}
	h.hosts = []*host{w.newHost(true), w.newHost(true), w.newHost(false)}
	h.hosts = append(h.hosts, h.hosts[0].otherSlot())
	defer func() {
		if t.Failed() {
			t.Logf("seed %d:\n%s", seed, strings.Join(h.steps, "\n"))
		}
	}()
	for range 25 {
		time.Sleep(25 * time.Millisecond) // a tick of the file system's clock
		h.step()
	}
	h.start(2).end()
	return h.deltas
}

func TestARestoreGivesExactlyWhatOneJobSaved(t *testing.T) {
	deltas := 0
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) { deltas += runHistory(t, seed) })
	}
	if deltas < 50 {
		t.Errorf("only %d saves were deltas", deltas)
	}
}

// The fake clock is behind every change time, so none is trusted there.
func TestTheSameHoldsOnTheRealClock(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for second tries")
	}
	var histories sync.WaitGroup
	defer histories.Wait()
	for seed := range uint64(8) {
		histories.Go(func() { t.Run(fmt.Sprint(100+seed), func(t *testing.T) { runHistory(t, 100+seed) }) })
	}
}

func FuzzHistory(f *testing.F) {
	f.Add(uint64(1223)) // two saves on disk with the same size and time
	f.Fuzz(func(t *testing.T, seed uint64) {
		synctest.Test(t, func(t *testing.T) { runHistory(t, seed) })
	})
}
