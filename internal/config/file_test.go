package config

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const sampleText = "[[runners]]\n  name = \"new\"\n  [runners.kubernetes]\n    image = \"alpine\"\n"

func sampleDraft(t *testing.T) *Draft {
	t.Helper()
	draft := NewDraft()
	if err := errors.Join(draft.Set("test", "kubernetes.image", "alpine"), draft.Set("test", "name", "new")); err != nil {
		t.Error(err)
	}
	return draft
}

func mustOpen(t *testing.T, text string) *File {
	t.Helper()
	file, err := newFile("config.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func remove(t *testing.T, file *File, name string) {
	t.Helper()
	if err := file.Remove(func(entry Entry) bool { return entry.Name == name }); err != nil {
		t.Fatal(err)
	}
}

func TestAppendKeepsTheRest(t *testing.T) {
	windows := func(text string) string {
		return inUTF16(t, strings.ReplaceAll(text, "\n", "\r\n"), unicode.UseBOM)
	}
	const docker = "# ours\n[[runners]] # old\nexecutor = 'docker'\n[runners.docker]\nimage   = 'é'\n# end\n"
	for _, test := range []struct{ name, before, want string }{
		{"an empty file", "", sampleText},
		{"comments and another executor", docker, docker + "\n" + sampleText},
		{"no last line break", "# note", "# note\n\n" + sampleText},
		{"UTF-16 with CRLF", windows(docker), windows(docker + "\n" + sampleText)},
		{"other letter case", "[[Runners]]\n", "[[Runners]]\n\n" + strings.ReplaceAll(sampleText, "runners", "Runners")},
		{"an empty list", "a = 1\nrunners = [\n]\nb = 2\n", "a = 1\nb = 2\n\n" + sampleText},
	} {
		t.Run(test.name, func(t *testing.T) {
			file := mustOpen(t, test.before)
			if err := file.Append(sampleDraft(t)); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(test.want, string(file.Bytes())); diff != "" {
				t.Error(diff)
			}
		})
	}
	if err := mustOpen(t, "runners = [{name = 'a'}]").Append(sampleDraft(t)); err == nil || !strings.Contains(err.Error(), "config.toml:1") {
		t.Errorf("an inline list: %v", err)
	}
}

func TestRemoveTakesOnlyThatEntry(t *testing.T) {
	// The lines that start with "-" belong to the entry.
	const marked = `concurrent = 1

# the first
-
-[[runners]]
-  name = "a" # goes
-  pre_build_script = """
-[[runners]]
-"""
-  # inside
-  [runners.cache]
[session_server]
  session_timeout = 1
-  [runners.docker]
-    volumes = [
-      "/a",
-    ]

# the second
[[runners]]
  name = "b"
  [runners.cache]
`
	var before, want string
	for line := range strings.Lines(marked) {
		text, toRemove := strings.CutPrefix(line, "-")
		before += text
		if !toRemove {
			want += text
		}
	}
	for _, lineBreak := range []string{"\n", "\r\n"} {
		file := mustOpen(t, strings.ReplaceAll(before, "\n", lineBreak))
		remove(t, file, "a")
		if diff := cmp.Diff(strings.ReplaceAll(want, "\n", lineBreak), string(file.Bytes())); diff != "" {
			t.Error(diff)
		}
	}
}

func TestSetGlobal(t *testing.T) {
	for before, want := range map[string]string{
		"a = 1":                           "a = 1\nagent_image = \"new\"\n",
		"a = 1\n\n# x\n[[runners]]\n":     "a = 1\nagent_image = \"new\"\n\n# x\n[[runners]]\n",
		"[[runners]]\r\n":                 "agent_image = \"new\"\r\n[[runners]]\r\n",
		" Agent_Image='old' # why\nb=1\n": " agent_image = \"new\" # why\nb=1\n",
	} {
		file := mustOpen(t, before)
		if err := file.SetGlobal("agent_image", "new"); err != nil || string(file.Bytes()) != want {
			t.Errorf("%q became %q, %v", before, file.Bytes(), err)
		}
	}
}

func TestDraftKeepsTextAsText(t *testing.T) {
	const awkward = "a\"b\\c'''\r\n[[runners]]\x00\x1b\x7f\té\U0001F600"
	draft, file := NewDraft(), mustOpen(t, "")
	if err := errors.Join(draft.Set("test", "name", awkward), draft.Set("test", "kubernetes.pod_labels", awkward+":a:b"), file.Append(draft)); err != nil {
		t.Fatal(err)
	}
	if len(file.Entries) != 1 || file.Entries[0].Name != awkward || file.Entries[0].Kubernetes.PodLabels[awkward] != "a:b" {
		t.Errorf("read back %+v", file.Entries)
	}
}

func TestEditKeepsModeAndLinks(t *testing.T) {
	folder := t.TempDir()
	link, target := folder+"/config.toml", folder+"/new/real.toml"
	if err := os.Symlink("new/real.toml", link); err != nil {
		t.Fatal(err)
	}
	for _, mode := range []os.FileMode{0o600, 0o640} {
		if err := Edit(link, func(file *File) error { return file.Append(sampleDraft(t)) }); err != nil {
			t.Fatal(err)
		}
		if info, err := os.Stat(target); err != nil || info.Mode() != mode {
			t.Fatalf("want mode %v: %v, %v", mode, info, err)
		}
		if err := os.Chmod(target, 0o640); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := os.Readlink(link); err != nil {
		t.Error(err)
	}
	if files, _ := os.ReadDir(filepath.Dir(target)); len(files) != 1 {
		t.Errorf("left behind: %v", files)
	}
}

func TestEditsTakeTurns(t *testing.T) {
	path := t.TempDir() + "/config.toml"
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			draft := NewDraft()
			if err := errors.Join(draft.Set("test", "limit", strconv.Itoa(i)), Edit(path, func(file *File) error { return file.Append(draft) })); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if file, err := Open(path); err != nil || len(file.Entries) != 8 {
		t.Errorf("got %+v, %v", file, err)
	}
}

func TestEditYieldsToAnEditor(t *testing.T) {
	path := t.TempDir() + "/config.toml"
	err := Edit(path, func(file *File) error {
		writeFile(t, path, "# saved meanwhile\n")
		return file.Append(sampleDraft(t))
	})
	if data, _ := os.ReadFile(path); err == nil || string(data) != "# saved meanwhile\n" {
		t.Errorf("got %q, %v", data, err)
	}
}
