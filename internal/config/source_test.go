package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func loadedSource(t *testing.T, path string) *Source {
	t.Helper()
	source := NewSource(path, Parse)
	if _, _, err := source.Load(); err != nil {
		t.Fatal(err)
	}
	return source
}

func TestSourceReportsAChangeOnceItIsSteady(t *testing.T) {
	const first, second, third, missing = "concurrent = 1", "concurrent = 2", "concurrent = 3", "missing"
	for _, test := range []struct {
		name string
		// looks is the file at each look. A change is loaded, as the manager would.
		looks []string
		want  []bool
	}{
		{"the same text written again is no change", []string{first, first}, []bool{false, false}},
		{"new text is reported once, at the second look", []string{second, second, second}, []bool{false, true, false}},
		{"a file that is still being written is waited for", []string{second, third, third}, []bool{false, false, true}},
		{"a file that is away for one look is no change", []string{missing, first, first}, []bool{false, false, false}},
		{"a broken file is reported once", []string{"[", "[", "[", first, first}, []bool{false, true, false, false, true}},
		{"a missing file is reported once", []string{missing, missing, missing, first, first}, []bool{false, true, false, false, true}},
	} {
		t.Run(test.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "config.toml")
			writeFile(t, path, first)
			source := loadedSource(t, path)
			var got []bool
			for _, text := range test.looks {
				writeFile(t, path, text)
				if text == missing {
					_ = os.Remove(path)
				}
				changed := source.Changed()
				got = append(got, changed)
				if changed {
					_, _, _ = source.Load()
				}
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("Changed (-want +got):\n%s", diff)
			}
		})
	}
}

func TestSourceFollowsALinkThatIsSwapped(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "config.toml")
	mount := func(name, text string) {
		writeFile(t, filepath.Join(dir, name), text)
		_ = os.Remove(link)
		if err := os.Symlink(name, link); err != nil {
			t.Fatal(err)
		}
	}
	mount("old", "concurrent = 1")
	source := loadedSource(t, link)
	mount("new", "concurrent = 7")
	source.Changed()
	if !source.Changed() {
		t.Error("the change went unnoticed")
	}
	if cfg, _, err := source.Load(); err != nil || cfg.Concurrent != 7 {
		t.Errorf("Load() = %+v, %v; want concurrent = 7", cfg, err)
	}
}

func TestSourceDoesNotTakeADrainedPipeForAnEmptyConfig(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	fmt.Fprintln(writer, "concurrent = 7")
	_ = writer.Close()
	source := loadedSource(t, fmt.Sprintf("/dev/fd/%d", reader.Fd()))
	source.Changed()
	if source.Changed() {
		t.Error("the pipe is said to have changed")
	}
	if _, _, err := source.Load(); err == nil || !strings.Contains(err.Error(), "only once") {
		t.Errorf("a second Load gave the error %v", err)
	}
}
