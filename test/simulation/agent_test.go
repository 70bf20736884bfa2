package simulation

import (
	"context"
	"errors"
	"os"

	"github.com/berth-ci/berth/internal/agent/uplink"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// runAgent does with GitLab what a job's agent does, and sleeps in place of its stages. The end of ctx is its SIGTERM.
func (s *simulation) runAgent(ctx context.Context, plan *job.Plan) job.Outcome {
	client, err := gitlab.NewClient(plan.GitLab)
	if err != nil {
		return job.Outcome{Failure: job.AsFailure(err)}
	}
	client.DialWith(s.gitlab.DialContext)
	defer client.Close()
	link, err := uplink.Open(client.Job(plan.Record.ID, plan.Record.Token), uplink.Options{
		ScratchDir: os.TempDir(),
		Preamble:   plan.Preamble,
		Timestamps: plan.Record.Timestamps,
	})
	if err != nil {
		return job.Outcome{Failure: job.AsFailure(err)}
	}
	defer link.Close()

	log := joblog.New(link, plan.LogOptions(int64(len(plan.Preamble))))
	log.Printf("Starting the job")
	var failure *job.Failure
	if err = link.AwaitFirstReply(ctx, plan.ContactTimeout); err == nil {
		failure = s.runScript(ctx, plan.Record.ID, link, log)
		err = link.Finish(ctx, plan.Record.FinalUpdate(failure))
	}
	switch {
	case err == nil:
		return job.Outcome{Reported: true, Failure: failure}
	case errors.Is(err, uplink.ErrAborted):
		return job.Outcome{Failure: job.Canceled()}
	}
	return job.Outcome{Interrupted: ctx.Err() != nil, Failure: job.AsFailure(err)}
}

// scriptEndLine is in the log of each job whose script has finished.
const scriptEndLine = "The script has finished"

func (s *simulation) runScript(ctx context.Context, id int64, link *uplink.Uplink, log *joblog.Log) *job.Failure {
	running, stop := context.WithCancel(ctx)
	defer context.AfterFunc(link.Canceling, stop)()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		link.Run(running)
	}()
	defer func() {
		stop()
		<-sent
	}()

	script := s.updateJob(id, func(f *facts) { f.starts++ })
	if !backoff.Sleep(running, script.takes) {
		return job.Canceled()
	}
	s.updateJob(id, func(f *facts) { f.hasFinished = true })
	log.Printf(scriptEndLine)
	if script.exitCode != 0 {
		return &job.Failure{Reason: gitlab.ScriptFailure, ExitCode: script.exitCode, Message: "the script has failed"}
	}
	return nil
}
