package manager

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/pause"
	"github.com/berth-ci/berth/test/rig"
)

const pausedLine = "Paused: no new jobs"

func TestAPauseReachesTwoManagersAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	config := rig.Config{Global: "check_interval = 1", Tail: "[[runners.cells]]\nname = 'a'\n[[runners.cells]]\nname = 'b'"}
	first := r.Start(config, listening...)
	sameConfig := append([]string{"--config", first.ConfigFile}, listening...)
	second := r.Start(config, sameConfig...)
	berth := func(args ...string) {
		t.Helper()
		if output, err := r.Command(append(args, "--config", first.ConfigFile)...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
	before := running(r)

	const reason = `<b>kernel</b> "update"`
	berth("pause", "--by", "admin", "--reason", reason)
	first.WaitLog(pausedLine)
	second.WaitLog(pausedLine)
	awaitStatus(r, 0, `(?s)^PAUSED.*rig a shell 1 0 \S+ paused: by admin since .* UTC: `+reason, first.URL(), second.URL())
	for path, want := range map[string]string{
		"/health/ready": "",
		"/status":       "&lt;b&gt;kernel&lt;/b&gt;",
		"/status.json":  `"by":"admin"`,
		"/metrics":      `berth_paused_since_timestamp_seconds{by="admin",cell="",reason="<b>kernel</b> \"update\"",runner_name="rig"}`,
	} {
		if code, body := first.Get(path); code != 200 || !strings.Contains(body, want) {
			t.Errorf("%s answers %d, want 200 and %q:\n%s", path, code, want, body)
		}
	}
	awaitWhy(r, []string{"999999", first.URL(), second.URL()}, "Runner rig is not asking", "  - it is paused by admin since", reason)

	// A manager waits for its open requests when it stops, so none is left after this.
	first.Stop(syscall.SIGTERM)
	second.Stop(syscall.SIGTERM)
	requests := r.GitLab.Requests()
	queued := r.Script("true")
	third := r.Start(config, sameConfig...)
	third.WaitLog("Job adopted")
	before.finish()
	dwell()
	expectPending(t, queued)
	if now := r.GitLab.Requests(); now != requests {
		t.Errorf("a manager that started paused has sent %d job requests", now-requests)
	}

	berth("pause", "--cell", "a")
	berth("resume")
	queued.Expect(rig.Want{})
	if cells := queued.Cells(); !slices.Equal(cells, []string{"b"}) {
		t.Errorf("with a paused, the job went to %q", cells)
	}
	third.WaitLog("Resumed")
}

func TestADamagedFileOfPausesResumesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	manager := r.Start(rig.Config{}, listening...)
	file := pause.FileBeside(manager.ConfigFile)
	must(t, file.Put(t.Context(), pause.Pause{Target: pause.Target{Runner: "rig"}}))
	manager.WaitLog(pausedLine)

	damaged := filepath.Join(filepath.Dir(file.String()), "damaged")
	must(t, os.WriteFile(damaged, []byte(`{"pauses": [`), 0o600))
	must(t, os.Rename(damaged, file.String()))
	manager.WaitLog("Keeping the old pauses")
	awaitStatus(r, 0, "^PAUSED", manager.URL())
	if next := r.Launch("", "--config", manager.ConfigFile); next.Wait() == 0 || !strings.Contains(next.Log(), pause.FileName+" is damaged") {
		t.Errorf("a manager that could not know its pauses said:\n%s", next.Log())
	}
}

func TestOnlyWhoMayWriteTheConfigsFolderMayPause(t *testing.T) {
	t.Parallel()
	r := rig.New(t, gitlabsim.Options{})
	config := filepath.Join(r.Dir, "config.toml")
	must(t, os.WriteFile(config, []byte(r.TOML(rig.Config{})), 0o644))
	r.Program = filepath.Join(r.Dir, "berth") // where any user can run it
	must(t, exec.Command("cp", rig.Program, r.Program).Run())
	must(t, os.Chmod(r.Dir, 0o555))
	defer func() { must(t, os.Chmod(r.Dir, 0o700)) }()

	cmd := r.Command("pause", "--config", config)
	if os.Getuid() == 0 {
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	output, err := cmd.CombinedOutput()
	if text := string(output); err == nil || !strings.Contains(text, "runner rig is not paused") || !strings.Contains(text, "permission denied") {
		t.Errorf("%v\n%s", err, text)
	}
}
