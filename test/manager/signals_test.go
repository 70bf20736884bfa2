package manager

import (
	"syscall"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestAnOpenRequestIsNeverCancelledAndItsJobRuns(t *testing.T) {
	t.Parallel()
	signal := func(signal syscall.Signal, logged string) func(*bench, *rig.Manager) {
		return func(_ *bench, m *rig.Manager) {
			m.Signal(signal)
			m.WaitLog(logged)
		}
	}
	for name, disturb := range map[string]func(*bench, *rig.Manager){
		"on SIGQUIT": signal(syscall.SIGQUIT, "Draining"),
		"on SIGTERM": signal(syscall.SIGTERM, "Stopping once"),
		"on SIGINT":  signal(syscall.SIGINT, "Stopping once"),
		"when its entry is changed": func(b *bench, m *rig.Manager) {
			m.Rewrite(b.TOML(rig.Config{Concurrent: 1, Runner: "request_concurrency = 2"}))
			awaitTwice(b.T, m, "Taking jobs")
		},
		"when its entry is removed": func(_ *bench, m *rig.Manager) {
			m.Rewrite("concurrent = 1")
			m.WaitLog("Config reloaded")
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			awaitRequest, release := b.stallOnce(call.asksForJob)
			queued := gate(b.Rig, gitlabsim.Spec{})
			m := b.Start(rig.Config{Concurrent: 1})
			awaitRequest()
			disturb(b, m)
			dwell()
			release()
			queued.finish()
			m.Stop(syscall.SIGTERM)
			if _, hungUpOn := b.requests(); hungUpOn > 0 {
				t.Errorf("the manager hung up on %d requests", hungUpOn)
			}
		})
	}
}

func TestSIGQUITTakesNoMoreJobsAndExitsAfterTheLast(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{Concurrent: 1})
	last := running(b.Rig)
	queued := b.Script("true")
	m.Signal(syscall.SIGQUIT)
	m.WaitLog("Draining")
	if dwell(); m.Exited() {
		t.Error("the manager did not wait for its job")
	}
	last.finish()
	if status := m.Wait(); status != 0 || len(b.jobDirs()) > 0 {
		t.Errorf("the manager exited with status %d, and left %q", status, b.jobDirs())
	}
	expectPending(t, queued)
}

func TestJobsFinishWithNoManager(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig.Manager){
		"after SIGTERM": func(m *rig.Manager) { m.Stop(syscall.SIGTERM) },
		"after SIGKILL": (*rig.Manager).Kill,
		"after SIGTERM cuts a drain short": func(m *rig.Manager) {
			m.Signal(syscall.SIGQUIT)
			m.WaitLog("Draining")
			m.Stop(syscall.SIGTERM)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			m := b.Start(rig.Config{})
			left := running(b.Rig)
			end(m)
			left.finish()

			b.Start(rig.Config{}).WaitLog("Job succeeded")
			b.awaitNoState()
		})
	}
}

func TestASecondSIGTERMDoesNotWaitForARequest(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{})
	left := running(b.Rig)
	awaitRequest, _ := b.stallOnce(call.asksForJob)
	b.GitLab.EndLongPolls()
	awaitRequest()

	m.Signal(syscall.SIGTERM)
	m.WaitLog("Stopping once")
	if dwell(); m.Exited() {
		t.Error("the manager did not wait for its request")
	}
	m.Signal(syscall.SIGTERM)
	if status := m.Wait(); status != 0 {
		t.Errorf("the manager exited with status %d", status)
	}
	left.finish()
}
