package vm

import (
	"context"
	"io"
	"path"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
)

// instanceBackend runs jobs on each machine itself, through its host agent.
type instanceBackend struct {
	runner    *config.Runner
	ssh       *connector
	findAgent remote.AgentFinder
}

// ExecutorInfo guesses the job's folders. The plan is made again once the job has a machine, whose home folder is known.
func (b instanceBackend) ExecutorInfo() planner.ExecutorInfo {
	return remote.Folders(b.runner, "/home/"+b.runner.Autoscaler.Connector.Username)
}

func (instanceBackend) Validate(*job.Plan) error { return nil }

func (b instanceBackend) newRuntime(m *machine) machineRuntime {
	bare := &remote.Bare{
		Runner:    b.runner,
		Link:      b.ssh.newLink(m),
		User:      b.runner.Autoscaler.Connector.Username,
		StateDir:  remote.BerthDir,
		FindAgent: b.findAgent,
	}
	return &instanceRuntime{Bare: bare, ssh: b.ssh, machine: m}
}

// instanceRuntime implements machineRuntime for one machine that is reached by SSH.
type instanceRuntime struct {
	*remote.Bare
	ssh     *connector
	machine *machine
}

func (r *instanceRuntime) Connect(ctx context.Context) (io.ReadWriteCloser, error) {
	if err := r.ssh.runReadyCommand(ctx, r.Link); err != nil {
		return nil, err
	}
	return r.Bare.Connect(ctx)
}

func (r *instanceRuntime) disconnect() { r.Link.Disconnect() }
func (r *instanceRuntime) close()      { r.Link.Disconnect() }

// usedByGitLabRunner looks for the folder of this token's checkouts. That tells only until Berth has had a job on the machine.
func (r *instanceRuntime) usedByGitLabRunner(ctx context.Context, ever bool) (bool, error) {
	if !ever && r.machine.host.State().Uses > 0 {
		return false, nil
	}
	builds := path.Join(r.ExecutorInfo().BuildsDir, gitlab.ShortToken(r.Runner.Token))
	hasCheckouts := `[ -d ` + script.Quote(builds) + ` ]`
	const neverUsedByBerth = `grep -q '"uses":0,' ` + remote.BerthDir + `/ledger.json`
	// The folder is tested first, since another manager's job is in the slot table before it makes that folder.
	output, err := r.Link.Run(ctx, hasCheckouts+` && `+neverUsedByBerth+` && echo found; exit 0`, nil)
	return output == "found", err
}
