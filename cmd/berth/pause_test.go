package main

import (
	"os"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/pause"
)

const pausableRunner = `
[[runners]]
name = "linux"
url = "https://gitlab.example.com"
token = "${UNSET_TOKEN}"
executor = "shell"
cells = [{name = "eu", count = 2}]
`

func newPausingWorkstation(t *testing.T, config string) workstation {
	t.Helper()
	w := newWorkstation(t, gitlabsim.Options{})
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("SUDO_USER", "admin")
	if err := os.WriteFile(w.path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	return w
}

func TestPauseAndResumeChangeOnlyWhatTheyName(t *testing.T) {
	w := newPausingWorkstation(t, pausableRunner)
	const earlier = `{"pauses": [{"runner": "linux", "since": "2020-01-01T09:00:00Z"}, {"runner": "removed"}]}`
	if err := os.WriteFile(pause.FileBeside(w.path).String(), []byte(earlier), 0o600); err != nil {
		t.Fatal(err)
	}
	w.succeeds("pause --reason \x1b[2Jupgrade", "Paused runner linux", pause.FileName)
	w.succeeds("pause linux --cell eu-1 --cell eu-2 --by cron", "Paused cell eu-1 of", "Paused cell eu-2 of")
	w.succeeds("pause --list", "runner linux is paused by admin since 2020-01-01 09:00 UTC:  [2Jupgrade\ncell eu-1 of runner linux is paused by cron")
	w.succeeds("resume", "Resumed runner linux", "Note that cell eu-1 of runner linux is paused")
	w.succeeds("resume", "There is no pause of runner linux")
	w.succeeds("resume --cell eu-1,eu-2", "Resumed cell eu-2")
	w.succeeds("resume removed", "Resumed runner removed")
	w.succeeds("pause --list", "There is no pause in")
}

func TestAMistakeInAPauseIsNamedAndStoresNothing(t *testing.T) {
	w := newPausingWorkstation(t, pausableRunner+"[[runners]]\nname = 'plain'")
	for line, want := range map[string]string{
		"pause":                               `name the runner; the config has ["linux" "plain"]`,
		"pause linus":                         "no runner has that name",
		"resume linus":                        "no runner has that name",
		"pause linux --cell eu-1 --cell eu":   `has no cell named "eu"; it has ["eu-1" "eu-2"]`,
		"pause linux --cell=":                 "--cell needs a cell's name",
		"pause plain --cell eu-1":             "has no cells",
		"pause linux --context prod":          "need --namespace",
		"pause linux --config /absent/c":      "or their pods' namespace with --namespace",
		"pause glrt-not-a-name":               "not its token",
		"pause linux --reason " + tooLongText: "the reason has 501 characters",
	} {
		w.fails(line, want)
	}
	w.succeeds("pause --list", "There is no pause in")
}

var tooLongText = strings.Repeat("x", pause.MaxText+1)

func TestCheckReadsThePausesBesideAConfig(t *testing.T) {
	w := newPausingWorkstation(t, strings.ReplaceAll(pausableRunner, "${UNSET_TOKEN}", "glrt-x"))
	template := w.write("template.toml", "[[runners]]\nname = 'linux'\nexecutor = 'shell'")
	w.write(pause.FileName, `{"pauses": [{"runner": "linux", "cell": "eu-1", "by": "cron"}, {"runner": "of-another-config"}]}`)
	w.succeeds("check --strict", pause.FileName+": info: [paused]", "cell eu-1 of runner linux is paused by cron", "1 note")

	w.write(pause.FileName, "{")
	w.fails("check", pause.FileName+": error: [unreadable]", "is damaged")
	w.succeeds("check "+template, "nothing to report")
}
