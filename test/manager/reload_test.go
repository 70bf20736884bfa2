package manager

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func colour(name string) string { return `environment = ["COLOUR=` + name + `"]` + "\n" }

func TestAChangedFileAppliesToNewJobsOnly(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{Concurrent: 1, Runner: colour("red")})
	old := gate(b.Rig, gitlabsim.Spec{Script: []string{"echo $COLOUR"}})
	old.AwaitLine("waiting")

	m.Rewrite(b.TOML(rig.Config{Concurrent: 1, Runner: colour("blue")}))
	m.WaitLog("New settings are in use")
	queued := b.Script("echo $COLOUR")
	dwell()
	expectPending(t, queued)

	m.Rewrite(b.TOML(rig.Config{Concurrent: 2, Runner: colour("blue")}))
	queued.Expect(rig.Want{Lines: []string{"blue"}})
	old.finish("red")
	b.awaitNoState()
	if count := strings.Count(m.Log(), "New settings"); count != 1 {
		t.Errorf("the entry was changed %d times, want once: `concurrent` is no part of it", count)
	}
}

func TestALimitCountsTheJobsFromBeforeAReload(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{Runner: "limit = 1\n" + colour("red")})
	old := running(b.Rig)
	m.Rewrite(b.TOML(rig.Config{Runner: "limit = 1\n" + colour("blue")}))
	m.WaitLog("New settings are in use")
	queued := b.Script("true")
	dwell()
	expectPending(t, queued)
	old.finish()
	queued.Expect(rig.Want{})
}

func TestSIGHUPReloadsAtOnce(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{})
	m.Signal(syscall.SIGHUP)
	m.WaitLog("Config reloaded")
	b.Script("true").Expect(rig.Want{})
}

func TestEntriesComeAndGo(t *testing.T) {
	b := newBench(t)
	added := b.as(b.GitLab.AddRunner())
	m := b.Start(rig.Config{Concurrent: 1})
	last := running(b.Rig)
	m.Rewrite("concurrent = 1\n" + b.entry("added", added.Runner.Token))
	m.WaitLog("Config reloaded")
	unwanted, wanted := b.Script("true"), added.Script("true")
	last.finish()
	wanted.Expect(rig.Want{})
	expectPending(t, unwanted)
	b.awaitNoState()
}

func TestABadFileKeepsTheOldConfigAndSaysWhy(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name   string
		damage func(*bench, *rig.Manager)
		want   string
	}{
		{"broken TOML", func(_ *bench, m *rig.Manager) { m.Rewrite("concurrent = 2\n[[runners\n") }, "config.toml:2"},
		{"no file", func(b *bench, m *rig.Manager) { must(b.T, os.Remove(m.ConfigFile)) }, "does not exist"},
		{"a missing certificate", func(b *bench, m *rig.Manager) {
			m.Rewrite(b.TOML(rig.Config{Runner: `tls-ca-file = "` + filepath.Join(b.Dir, "none.pem") + `"`}))
		}, "none.pem"},
		{"a wrong token", func(b *bench, m *rig.Manager) { m.Rewrite(b.entry("rig", "glrt-mistyped")) }, "does not accept the token"},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBench(t)
			m := b.Start(rig.Config{Runner: colour("red")}, "--listen-address", "127.0.0.1:0")
			awaitStale := func(value string) {
				rig.Eventually(t, "berth_config_stale to be "+value, func() bool { return strings.Contains(m.Metrics(), "\nberth_config_stale "+value+"\n") })
			}
			awaitStale("0")
			test.damage(b, m)
			m.WaitLog(test.want)
			awaitStale("1")
			b.Script("echo $COLOUR").Expect(rig.Want{Lines: []string{"red"}})

			m.Rewrite(b.TOML(rig.Config{Runner: colour("blue")}))
			rig.Eventually(t, "a job with the mended config", func() bool {
				return slices.Contains(b.Script("echo $COLOUR").Expect(rig.Want{}).Lines(), "blue")
			})
			awaitStale("0")
		})
	}
}

func TestAReloadNamesWhatNeedsARestart(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{})
	m.Rewrite(b.TOML(rig.Config{Global: `user = "nobody"`}))
	m.WaitLog("A change to user takes effect only after a restart")
}
