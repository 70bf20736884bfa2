package pause

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

var (
	nine  = time.Date(2030, time.January, 1, 9, 0, 0, 0, time.UTC)
	entry = Pause{Target: Target{Runner: "linux"}, By: "root", Reason: "kernel update", Since: nine}
	cell  = Pause{Target: Target{Runner: "linux", Cell: "eu-1"}, Since: nine}
)

func newFile(t *testing.T) File { return FileBeside(filepath.Join(t.TempDir(), "config.toml")) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectStored(t *testing.T, file File, want ...Pause) {
	t.Helper()
	got, err := file.List(t.Context())
	must(t, err)
	if diff := cmp.Diff(List(want), got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestAPauseSaysWhoSinceWhenAndWhy(t *testing.T) {
	for want, p := range map[string]Pause{
		"runner linux is paused by root since 2030-01-01 09:00 UTC: kernel update": entry,
		"cell eu-1 of runner linux is paused since 2030-01-01 09:00 UTC":           cell,
	} {
		if got := p.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestANewPauseNeedsANameAndShortTexts(t *testing.T) {
	longest := entry
	longest.Reason = strings.Repeat("é", MaxText)
	must(t, longest.Validate())
	longest.Reason += "."
	for want, p := range map[string]Pause{"the reason has 501 characters": longest, "name is empty": {}} {
		if err := p.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheFileHasOnePauseForEachTargetAndGoesWithTheLast(t *testing.T) {
	file := newFile(t)
	expectStored(t, file)
	reworded := entry
	reworded.Reason = "\"quoted\"\n<b>"
	for _, each := range []Pause{entry, cell, reworded} {
		must(t, file.Put(t.Context(), each))
	}
	expectStored(t, file, cell, reworded)
	info, err := os.Stat(string(file))
	must(t, err)
	if info.Mode() != 0o644 {
		t.Errorf("the mode is %s, which a manager of another user must be able to read", info.Mode())
	}

	must(t, file.Delete(t.Context(), entry.Target))
	expectStored(t, file, cell)
	for range 2 {
		must(t, file.Delete(t.Context(), cell.Target))
	}
	if left, _ := os.ReadDir(filepath.Dir(string(file))); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestEditsAtTheSameTimeLoseNoPause(t *testing.T) {
	const count = 10
	file := newFile(t)
	var edits sync.WaitGroup
	for i := range count {
		edits.Go(func() {
			if err := file.Put(t.Context(), Pause{Target: Target{Runner: fmt.Sprint(i)}}); err != nil {
				t.Error(err)
			}
		})
	}
	edits.Wait()
	if got, err := file.List(t.Context()); len(got) != count {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAFileFromAnEditorReadsLikeACleanOne(t *testing.T) {
	file := newFile(t)
	const text = "\ufeff{\"pauses\": [\r\n{\"runner\": \"linux\", \"cell\": \"eu-1\", \"since\": \"2030-01-01T09:00:00Z\", \"later\": 1}]}\r\n"
	must(t, os.WriteFile(string(file), []byte(text), 0o600))
	expectStored(t, file, cell)
	must(t, os.WriteFile(string(file), []byte("\n"), 0o600))
	expectStored(t, file)
}

func TestADamagedFileIsAnErrorAndIsNotOverwritten(t *testing.T) {
	for want, text := range map[string]string{
		"is damaged":              `{"pauses": [`,
		"pause 1 names no runner": `{"pauses": [{"name": "linux"}]}`,
		"is over 8 MiB":           strings.Repeat(" ", maxFileSize+1),
	} {
		file := newFile(t)
		must(t, os.WriteFile(string(file), []byte(text), 0o600))
		if err := file.Put(t.Context(), entry); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), FileName) {
			t.Errorf("got %v, want %q", err, want)
		}
		if now, _ := os.ReadFile(string(file)); string(now) != text {
			t.Errorf("the file that %s was changed", want)
		}
	}
}

func TestAPauseLastsUntilNoSourceHasIt(t *testing.T) {
	var active Active
	active.Set(FromFile, List{entry})
	_, changed := active.OfRunner("linux")
	hasChanged := func() bool {
		select {
		case <-changed:
			return true
		default:
			return false
		}
	}
	active.Set(FromLeases, List{entry})
	active.Set(FromFile, nil)
	if _, paused := active.Find(entry.Target); !paused || hasChanged() {
		t.Errorf("with one source left, paused is %t and changed is %t", paused, hasChanged())
	}
	if _, paused := active.Find(cell.Target); paused {
		t.Error("the cell has its entry's pause as its own")
	}
	active.Set(FromLeases, nil)
	if _, paused := active.Find(entry.Target); paused || !hasChanged() {
		t.Errorf("with no source left, paused is %t and changed is %t", paused, hasChanged())
	}
}
