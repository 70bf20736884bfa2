//go:build e2e

package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/test/rig"
)

// rotateToken makes the manager's token due, and waits until it has a new one, which the rig then uses.
func rotateToken(r *rig.Rig, manager *rig.Manager) {
	r.T.Helper()
	manager.Rewrite(r.TOML(rig.Config{Runner: "token_expires_at = " + time.Now().Add(time.Hour).Format(time.RFC3339)}))
	manager.WaitLog("Token rotated")
	saved, err := config.Open(manager.ConfigFile)
	if err != nil {
		r.T.Fatal(err)
	}
	r.Runner.Token = saved.Entries[0].Token
}

// replaceManager stops the manager, and waits until another has adopted that many jobs.
func replaceManager(r *rig.Rig, manager *rig.Manager, jobs int) {
	r.T.Helper()
	manager.Stop(syscall.SIGTERM)
	next := r.Start(rig.Config{})
	rig.Eventually(r.T, fmt.Sprint(jobs, " adoptions"), func() bool { return adopted(next) == jobs })
}

func TestJobsOfBothTokensAreAdoptedOnKubernetes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	manager := c.Start(rig.Config{})
	before, finishBefore := c.gated()
	rotateToken(c.Rig, manager)
	after, finishAfter := c.gated()
	replaceManager(c.Rig, manager, 2)
	finishBefore()
	finishAfter()
	expectWhole(t, before)
	expectWhole(t, after)
	c.expectNo("pods,secrets")
}

func TestJobsOfBothTokensAreAdoptedOnDocker(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	manager := e.Start(rig.Config{})
	before := e.held()
	rotateToken(e.Rig, manager)
	after := e.held()
	replaceManager(e.Rig, manager, 2)
	e.release(before)
	e.release(after)
	e.expectNoJobs()
}
