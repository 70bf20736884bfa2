package agent

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAResolvedFolderCannotBePointedElsewhere(t *testing.T) {
	for script, want := range map[string]string{
		"true": "",
		"rm -r disk/group; mkdir -p disk/group/project":                                "",
		"rmdir disk/group/project; ln -s ../../other/group/project disk/group/project": "disk/group/project with a link",
		"rmdir disk/group/project; ln -s nowhere disk/group/project":                   "disk/group/project with a link",
		"rm -r disk/group; ln -s ../other/group disk/group":                            "disk/group with a link",
		"rm builds; ln -s other builds":                                                "no longer leads to",
		"rmdir disk/group/project; mkfifo disk/group/project":                          "not a directory",
	} {
		t.Chdir(t.TempDir())
		run := func(script string) {
			if output, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, output)
			}
		}
		run("mkdir -p disk/group/project other/group/project; ln -s disk builds")
		resolved, err := resolveDir(os.Getenv("PWD") + "/builds/group/project")
		if err != nil {
			t.Fatal(err)
		}
		run(script)
		root, err := resolved.open()
		if err == nil {
			_ = root.Close()
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("after %q: got %v, want %q", script, err, want)
		}
	}
}

func TestALinkThatAnEarlierJobLeftIsNotFollowed(t *testing.T) {
	project := filepath.Join(t.TempDir(), "project")
	if err := os.Symlink(t.TempDir(), project); err != nil {
		t.Fatal(err)
	}
	resolved, err := resolveDir(project)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := resolved.open(); err == nil {
		t.Error("the link was followed")
	}
	if err := errors.Join(os.Remove(project), os.Mkdir(project, 0o755)); err != nil {
		t.Fatal(err)
	}
	root, err := resolved.open()
	if err != nil {
		t.Fatalf("once a folder has taken the link's place: %v", err)
	}
	_ = root.Close()
}
