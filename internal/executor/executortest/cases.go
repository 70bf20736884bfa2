package executortest

import (
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	firstJob  int64 = 101
	secondJob int64 = 102

	runner      job.Owner = "0123456789"
	otherRunner job.Owner = "abcdefabcd"
)

// Cases returns the whole contract.
func Cases() []Case {
	return []Case{
		{"a job runs once, and Wait returns its agent's outcome", runsOnce},
		{"a job's record stays until Remove, and removing twice is harmless", removesTwice},
		{"removing one job leaves another alone", removesOnlyItsOwn},
		{"a failure as the context's cause stops the job", stopsOnFailure},
		{"a job that is stopped at once has not run if NeverRan says so", stopsAtOnce},
		{"an agent that is killed fails its job, which does not run again", failsWhenKilled},
		{"a job that is lost before its start waits for its manager to place it again, and runs once", retriesLostJob},
		{"a job that has a manager is not adopted", keepsItsManager},
		{"one of two managers adopts a job that was left, and it does not run again", adoptsOnce},
		{"a job that is left right after Place runs once", adoptsRightAfterPlace},
		{"a job that ends without a manager keeps its outcome", adoptsEndedJob},
		{"a job that was adopted can be stopped", stopsAdoptedJob},
		{"a job that was removed is not adopted", forgetsRemovedJob},
		{"FindJob finds a job that any manager has, until it is removed", findsRecordedJob},
		{"a job that is left after its end is adopted with its outcome", leavesEndedJob},
		{"another runner's job is not touched", ignoresOtherRunners},
		{"a job runs to its end after StopIntake", finishesAfterStopIntake},
		{"releasing twice is harmless, and a job needs no reservation", placesWithoutReservation},
	}
}

func succeeded() job.Outcome { return job.Outcome{Reported: true} }

func scriptFailed() job.Outcome {
	return job.Outcome{Reported: true, Failure: &job.Failure{Reason: gitlab.ScriptFailure, ExitCode: 3, Message: "exit code 3"}}
}

func runsOnce(f *fixture) {
	running := f.open(runner).start(firstJob)
	f.platform.Finish(firstJob, scriptFailed())
	running.wantOutcome(scriptFailed())
	if running.placement.NeverRan() {
		f.t.Error("NeverRan is true for a job that ran")
	}
	running.remove()
	f.wantOneStart(firstJob)
}

func removesTwice(f *fixture) {
	m := f.open(runner)
	running := m.start(firstJob)
	f.eventually("UsedConcurrentIDs lists the job's ids", func() bool { return m.listsFirstJobsIDs() })
	f.platform.Finish(firstJob, succeeded())
	running.wantOutcome(succeeded())
	if len(f.platform.Objects(firstJob)) == 0 {
		f.t.Error("the job's record went before Remove")
	}
	running.remove()
	running.remove()
	f.eventually("the job's concurrent ids are free", func() bool { return !m.listsFirstJobsIDs() })
}

func removesOnlyItsOwn(f *fixture) {
	m := f.open(runner)
	first := m.start(firstJob)
	second := m.start(secondJob)
	first.finish()
	if !f.platform.Running(secondJob) {
		f.t.Fatal("the other job has ended too")
	}
	second.finish()
}

func stopsOnFailure(f *fixture) {
	running := f.open(runner).start(firstJob)
	running.stop()
	running.remove()
	f.wantOneStart(firstJob)
}

func stopsAtOnce(f *fixture) {
	m := f.open(runner)
	placed := m.wait(m.place(firstJob, m.reserve()), job.Canceled())
	placed.wantOutcome(job.Outcome{Failure: job.Canceled()})
	mostStarts := 1
	if placed.placement.NeverRan() {
		mostStarts = 0
	}
	placed.remove()
	f.wantNoAdoption(m)
	if starts := f.platform.Starts(firstJob); starts > mostStarts {
		f.t.Errorf("the job started %d times, want at most %d", starts, mostStarts)
	}
	if f.platform.Running(firstJob) {
		f.t.Error("the job runs after it was stopped and removed")
	}
}

func failsWhenKilled(f *fixture) {
	m := f.open(runner)
	running := m.start(firstJob)
	f.platform.Kill(firstJob)
	outcome, ended := running.result()
	if !ended || outcome.Reported || outcome.Failure == nil {
		f.t.Errorf("Wait() = %+v, %t; want a failure for the manager to report", outcome, ended)
	}
	if running.placement.NeverRan() {
		f.t.Error("NeverRan is true for a job that ran")
	}
	running.remove()
	f.wantNoAdoption(m)
	f.wantOneStart(firstJob)
}

func retriesLostJob(f *fixture) {
	if f.platform.Lose == nil { // which a real-time platform may be, since it takes minutes to give a machine up
		placed := f.open(runner).start(firstJob)
		if _, isRetrier := placed.placement.(executor.Retrier); isRetrier && !f.platform.RealTime {
			f.t.Error("the placement is a Retrier, so the platform needs HoldStarts and Lose")
		}
		placed.finish()
		return
	}
	f.platform.HoldStarts()
	m := f.open(runner)
	lost := m.wait(m.place(firstJob, m.reserve()), nil)
	f.platform.Lose(firstJob)
	outcome, ended := lost.resultOfTry()
	retrier := executor.RetrierOf(lost.placement)
	if !ended || outcome.Failure == nil || !lost.placement.NeverRan() || retrier == nil {
		f.t.Fatalf("Wait() = %+v, %t; want a failure, with proof that the job never ran and is worth another try", outcome, ended)
	}
	f.wantNoAdoption(m)
	if f.platform.Starts(firstJob) > 0 {
		f.t.Fatal("the executor has placed the job again by itself")
	}
	if err := retrier.PlaceAgain(f.t.Context()); err != nil {
		f.t.Fatalf("placing the job again: %v", err)
	}
	running := m.wait(lost.placement, nil)
	running.awaitStart()
	running.finish()
}

func keepsItsManager(f *fixture) {
	first := f.open(runner)
	running := first.start(firstJob)
	second := f.open(runner)
	f.wantNoAdoption(first, second)
	f.eventually("the other manager's UsedConcurrentIDs lists the job's ids", func() bool { return second.listsFirstJobsIDs() })
	running.finish()
}

func adoptsOnce(f *fixture) {
	first := f.open(runner)
	first.start(firstJob).leave()
	survivors := []*manager{f.open(runner), f.open(runner)}
	first.close()
	if !f.platform.Running(firstJob) {
		f.t.Fatal("the job ended with its manager")
	}
	adopted := f.adoptFirstJob(survivors...)
	adopted.awaitStart()
	f.wantNoAdoption(survivors...)
	if adopted.placement.Record().ConcurrentIDs != concurrentIDsOf(firstJob) {
		f.t.Errorf("the adopted job has the concurrent ids %+v", adopted.placement.Record().ConcurrentIDs)
	}
	adopted.finish()
}

func adoptsRightAfterPlace(f *fixture) {
	first := f.open(runner)
	first.wait(first.place(firstJob, first.reserve()), errLeaving).wantLeft()
	first.close()
	adopted := f.adoptFirstJob(f.open(runner))
	adopted.awaitStart()
	adopted.finish()
}

func adoptsEndedJob(f *fixture) {
	first := f.open(runner)
	first.start(firstJob).leave()
	first.close()
	f.platform.Finish(firstJob, scriptFailed())
	f.eventually("the agent has ended", func() bool { return !f.platform.Running(firstJob) })
	adopted := f.adoptFirstJob(f.open(runner))
	adopted.wantOutcome(scriptFailed())
	if adopted.placement.NeverRan() {
		f.t.Error("NeverRan is true for a job that ran")
	}
	adopted.remove()
	f.wantOneStart(firstJob)
}

func stopsAdoptedJob(f *fixture) {
	first := f.open(runner)
	first.start(firstJob).leave()
	first.close()
	adopted := f.adoptFirstJob(f.open(runner))
	adopted.awaitStart()
	adopted.stop()
	adopted.remove()
	f.wantOneStart(firstJob)
}

func forgetsRemovedJob(f *fixture) {
	first := f.open(runner)
	first.start(firstJob).finish()
	first.close()
	f.wantNoAdoption(f.open(runner))
	f.wantOneStart(firstJob)
}

func findsRecordedJob(f *fixture) {
	first := f.open(runner)
	running := first.start(firstJob)
	second := f.open(runner)
	if second.findJob(secondJob) {
		f.t.Error("a job that was never placed is found")
	}
	if !second.findJob(firstJob) {
		f.t.Error("a job that another manager has is not found")
	}
	running.finish()
	if second.findJob(firstJob) {
		f.t.Error("a job that was removed is found")
	}
}

func leavesEndedJob(f *fixture) {
	first := f.open(runner)
	running := first.start(firstJob)
	f.platform.Finish(firstJob, scriptFailed())
	running.wantOutcome(scriptFailed())
	running.placement.Leave()
	running.placement.Leave()
	first.close()
	adopted := f.adoptFirstJob(f.open(runner))
	adopted.wantOutcome(scriptFailed())
	adopted.remove()
}

func ignoresOtherRunners(f *fixture) {
	first := f.open(runner)
	first.start(firstJob).leave()
	first.close()
	other := f.open(otherRunner)
	f.wantNoAdoption(other)
	if other.listsFirstJobsIDs() {
		f.t.Error("UsedConcurrentIDs lists another runner's job")
	}
	other.close()
	if !f.platform.Running(firstJob) {
		f.t.Fatal("another runner's manager ended the job")
	}
	f.adoptFirstJob(f.open(runner)).finish()
}

func finishesAfterStopIntake(f *fixture) {
	m := f.open(runner)
	running := m.start(firstJob)
	m.executor.StopIntake()
	f.wantNoAdoption(m)
	if !f.platform.Running(firstJob) {
		f.t.Fatal("the job ended with StopIntake")
	}
	running.finish()
}

func placesWithoutReservation(f *fixture) {
	m := f.open(runner)
	m.reserve().Unused()
	released := m.reserve()
	released.Release()
	released.Release()
	jobs := []*runningJob{
		m.wait(m.place(firstJob, released), nil),
		m.wait(m.place(secondJob, nil), nil),
	}
	for _, running := range jobs {
		running.awaitStart()
		running.finish()
	}
}
