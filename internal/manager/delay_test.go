package manager

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/status"
)

var noNode = job.Delay{For: "a node", Detail: "0/3 nodes match hunter2hunter2", Cause: job.CauseUnschedulable}

func TestAJobSaysWhyItWaitsAndIsNotBlamedForItsTimeout(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{pending: true, delay: noNode})
		m := f.start(testConfig{})
		waiting := f.enqueueSpec(gitlabsim.Spec{Timeout: time.Minute, Variables: []gitlab.Variable{{Key: "POOL", Value: "hunter2hunter2", Masked: true}}})
		const reason = "a node: 0/3 nodes match [MASKED]"
		waiting.expectLogged("Waiting for " + reason)
		shown := m.Status().Runners[0].Jobs[0]
		equal(t, "the status", shown.Waiting, reason)
		equal(t, "the phase", shown.Phase, status.JobStarting)
		equal(t, "lines in the manager's log", f.logged("Job is waiting for a node"), 1)

		pass(time.Minute)
		waiting.expectFailed(gitlab.SystemFailure, "the timeout of 1m0s passed before the job's script began. It was waiting for "+reason)
		equal(t, "the cause", m.Status().Runners[0].Failures[0].Cause, string(job.CauseUnschedulable))
		equal(t, "secrets in the manager's log", f.logged("hunter2"), 0)
	})
}

func TestAnAdoptedJobSaysWhyItWaits(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{pending: true})
		m := f.start(testConfig{})
		waiting := f.enqueue()
		f.stop(m)
		f.cluster.set("", fakeCell{pending: true, delay: noNode})
		f.start(testConfig{})
		waiting.expectLogged("Running with berth", "Waiting for a node")
	})
}

func TestAJobWhoseAgentRunsIsStillStartingWhileItWaits(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		m := f.start(testConfig{})
		started := f.enqueue()
		before := started.Snapshot().Text()
		started.pod().order.Observer.Waiting(job.Delay{For: "the registry"})
		shown := m.Status().Runners[0].Jobs[0]
		equal(t, "the status", fmt.Sprintf("%t %s %s", shown.Running, shown.Phase, shown.Waiting), "false start the registry")
		equal(t, "the log, which is the agent's", started.Snapshot().Text(), before)

		started.pod().order.Observer.Waiting(job.Delay{})
		equal(t, "the phase after the wait", m.Status().Runners[0].Jobs[0].Phase, status.JobRunning)
	})
}

func TestTheManagerStopsWritingOnceAnAgentHasThatItHasNotSeen(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.cluster.set("", fakeCell{pending: true})
		f.start(testConfig{})
		unseen := f.enqueue()
		unseen.appendAsAgent()
		before := unseen.Snapshot().Text()
		for _, delay := range []job.Delay{noNode, quotaDelay, quotaDelay} {
			unseen.pod().order.Observer.Waiting(delay)
			pass(preambleRetryInterval)
		}
		equal(t, "the log", unseen.Snapshot().Text(), before)
	})
}

func TestAReasonIsLoggedOnceAndAgainWhenItChanges(t *testing.T) {
	var log delayLog
	now := time.Now()
	for _, step := range []struct {
		after       time.Duration
		For, detail string
		want        bool
	}{
		{0, "a node", "0/3 nodes: 3 are tainted", true},
		{time.Minute, "a node", "0/3 nodes: 3 are tainted", false},
		{time.Minute, "a node", "0/14 nodes: 14 are tainted", false},
		{time.Minute, "a node", "0/14 nodes: 14 lack memory", true},
		{time.Second, "a node", "0/14 nodes: 14 lack cpu", false},
		{minDelayInterval, "a node", "0/14 nodes: 14 lack cpu", true},
		{0, "", "", false},
		{0, "the registry", "no route", true},
	} {
		now = now.Add(step.after)
		equal(t, step.For+": "+step.detail, log.admit(job.Delay{For: step.For, Detail: step.detail}, now), step.want)
	}
	for range 2 * maxDelayLines {
		log.admit(noNode, now)
		log.admit(quotaDelay, now)
	}
	equal(t, "the lines of a reason that keeps changing", log.lines, maxDelayLines)
}
