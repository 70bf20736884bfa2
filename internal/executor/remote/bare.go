package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"sync/atomic"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/sshlink"
)

// BerthDir is Berth's folder on a machine that is reached by SSH, as a word for the shell.
const BerthDir = `"$HOME"/.berth`

// AgentFinder returns the path of the agent's program for a platform, as executor.FindAgent does.
type AgentFinder func(ctx context.Context, system, architecture string) (string, error)

// Bare is the Runtime of a machine that is reached by SSH, whose host agent runs the jobs as processes.
type Bare struct {
	Runner *config.Runner
	Link   *sshlink.Link
	// User is the link's.
	User string
	// StateDir holds the slot table and the jobs' records. It is a word for the shell.
	StateDir  string
	FindAgent AgentFinder

	// home is nil until the machine has answered.
	home atomic.Pointer[string]
}

// ExecutorInfo returns the jobs' folders. Until the machine has answered they are a guess, so Place makes each plan again.
func (b *Bare) ExecutorInfo() planner.ExecutorInfo {
	home := cmp.Or(b.home.Load(), new("/home/"+b.User))
	return Folders(b.Runner, *home)
}

// Folders returns the folders of the runner's jobs, for a user with that home folder.
func Folders(runner *config.Runner, home string) planner.ExecutorInfo {
	resolve := func(dir string) string {
		if path.IsAbs(dir) {
			return path.Clean(dir)
		}
		return path.Join(home, dir)
	}
	return planner.ExecutorInfo{
		BuildsDir:    resolve(cmp.Or(runner.BuildsDir, "builds")),
		CacheDir:     resolve(cmp.Or(runner.CacheDir, "cache")),
		CommonFolder: runner.Executor == config.ExecutorInstance && runner.Instance.UseCommonBuildDir,
	}
}

// Connect implements Runtime.
func (b *Bare) Connect(ctx context.Context) (io.ReadWriteCloser, error) {
	facts, err := AskFacts(ctx, b.Link)
	if err != nil {
		return nil, err
	}
	b.home.Store(&facts.Home)
	program, err := b.FindAgent(ctx, facts.System, facts.Architecture)
	if err != nil {
		return nil, err
	}
	agent, err := install(ctx, b.Link, program)
	if err != nil {
		return nil, fmt.Errorf("copying the agent to it: %w", err)
	}
	return b.Link.Start(ctx, "exec "+agent+" keeper "+b.StateDir+" 2>&1")
}

// Place implements Runtime.
func (b *Bare) Place(ctx context.Context, host *Host, request executor.PlaceRequest) (executor.Placement, error) {
	if err := request.Replan(b.ExecutorInfo()); err != nil {
		return nil, err
	}
	plan, err := request.Plan.Encode()
	if err != nil {
		return nil, err
	}
	session := host.Session()
	if session == nil || session.Lifetime.Err() != nil {
		return nil, hostagent.ErrDisconnected
	}
	// The call is not cut short by ctx, since the job might then run with nobody to stop it.
	_, err = session.Call(context.WithoutCancel(ctx), hostagent.Request{Op: hostagent.OpStart, Plan: plan})
	if err != nil && !errors.Is(err, hostagent.ErrDisconnected) {
		return executor.UnconfirmedStart{Job: request.Plan.Record, Err: err}, nil
	}
	return &bareJob{host: host, record: request.Plan.Record, startReplyLost: err != nil}, nil
}

// Adopt implements Runtime.
func (*Bare) Adopt(ctx context.Context, host *Host) (adopted []executor.Placement) {
	// The jobs that are tracked now are noted first, since one may be removed before the reply is read.
	ours := host.manager.trackedJobs()
	report, _ := host.Call(ctx, hostagent.Request{Op: hostagent.OpAdopt}) // after an error, the next Adopt tries again
	for _, record := range report.Records {
		if !ours[record.ID] && !host.manager.Tracks(record.ID) {
			adopted = append(adopted, &bareJob{host: host, record: record})
		}
	}
	return adopted
}

// HasJob implements Runtime. It is always false, since the host agent itself keeps the slot of a job that has a record.
func (*Bare) HasJob(context.Context, int64) (bool, error) { return false, nil }
