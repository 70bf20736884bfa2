package vm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"strings"
	"sync/atomic"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/hostagent"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/sshlink"
)

// instanceBackend runs jobs on each machine itself, through its host agent.
type instanceBackend struct {
	runner *config.Runner
	ssh    *connector
	// findAgent returns the path of the agent's program for a platform.
	findAgent func(ctx context.Context, system, architecture string) (string, error)
}

// ExecutorInfo guesses the job's folders. The plan is made again once the job has a machine, whose home folder is known.
func (b instanceBackend) ExecutorInfo() planner.ExecutorInfo {
	return b.executorInfoFor("/home/" + b.runner.Autoscaler.Connector.Username)
}

// executorInfoFor returns the job's folders for a user with that home folder.
func (b instanceBackend) executorInfoFor(home string) planner.ExecutorInfo {
	resolve := func(dir string) string {
		if path.IsAbs(dir) {
			return path.Clean(dir)
		}
		return path.Join(home, dir)
	}
	return planner.ExecutorInfo{
		BuildsDir:    resolve(cmp.Or(b.runner.BuildsDir, "builds")),
		CacheDir:     resolve(cmp.Or(b.runner.CacheDir, "cache")),
		CommonFolder: b.runner.Instance.UseCommonBuildDir,
	}
}

func (instanceBackend) Validate(*job.Plan) error { return nil }

func (b instanceBackend) newHost(m *machine) host {
	return &instanceHost{instanceBackend: b, machine: m, link: b.ssh.newLink(m)}
}

// instanceHost implements host for one machine that is reached by SSH.
type instanceHost struct {
	instanceBackend
	machine *machine
	link    *sshlink.Link
	home    atomic.Pointer[string]
}

// architectures maps what `uname -m` prints to Go's names.
var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "armv7l": "arm"}

func (h *instanceHost) connect(ctx context.Context) (io.ReadWriteCloser, error) {
	if err := h.ssh.runReadyCommand(ctx, h.link); err != nil {
		return nil, err
	}
	facts, err := h.inspect(ctx)
	if err != nil {
		return nil, err
	}
	h.home.Store(&facts.home)
	program, err := h.findAgent(ctx, facts.system, facts.architecture)
	if err != nil {
		return nil, err
	}
	agent, err := h.install(ctx, program)
	if err != nil {
		return nil, fmt.Errorf("copying the agent to it: %w", err)
	}
	return h.link.Start(ctx, "exec "+agent+" keeper "+stateDir+" 2>&1")
}

// hostFacts are a machine's platform, in Go's names, and the user's home folder there.
type hostFacts struct{ system, architecture, home string }

// inspect asks the machine for its facts.
func (h *instanceHost) inspect(ctx context.Context) (hostFacts, error) {
	output, err := h.link.Run(ctx, `echo "$(uname -s) $(uname -m) $HOME"`, nil)
	if err != nil {
		return hostFacts{}, err
	}
	fields := strings.SplitN(output, " ", 3)
	if len(fields) != 3 {
		return hostFacts{}, fmt.Errorf("it answers uname with %.100q", output)
	}
	return hostFacts{
		system:       strings.ToLower(fields[0]),
		architecture: cmp.Or(architectures[fields[1]], fields[1]),
		home:         fields[2],
	}, nil
}

// install copies the agent's program to the machine unless it is there, and returns its path there.
// The path has a hash of the content, so that managers of two releases do not disturb each other.
func (h *instanceHost) install(ctx context.Context, program string) (string, error) {
	file, err := os.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return "", err
	}
	agent := fmt.Sprintf("%s/%x/berth-agent", stateDir, hash.Sum(nil)[:8])
	output, err := h.link.Run(ctx, `[ ! -x `+agent+` ] || echo there`, nil)
	if err != nil || output == "there" {
		return agent, err
	}
	// A connection that drops looks like the end of the file, so the size is checked.
	hasAllBytes := fmt.Sprintf(`[ $(wc -c <"$part") -eq %d ]`, size)
	_, err = h.link.Run(ctx, oneLine(
		`umask 077`,
		`part=`+agent+`.$$`,
		`trap 'rm -f "$part"' EXIT`,
		`mkdir -p "${part%/*}" && cat >"$part" && `+hasAllBytes+` && chmod +x "$part" && mv "$part" `+agent,
	), io.NewSectionReader(file, 0, size))
	return agent, err
}

func (h *instanceHost) disconnect() { h.link.Disconnect() }
func (h *instanceHost) close()      { h.link.Disconnect() }

func (h *instanceHost) place(ctx context.Context, request executor.PlaceRequest) (executor.Placement, error) {
	if err := request.Replan(h.executorInfoFor(*h.home.Load())); err != nil {
		return nil, err
	}
	plan, err := request.Plan.Encode()
	if err != nil {
		return nil, err
	}
	session, _ := h.machine.snapshot()
	if session == nil || session.Lifetime.Err() != nil {
		return nil, hostagent.ErrDisconnected
	}
	// The call is not cut short by ctx, since the job might then run with nobody to stop it.
	_, err = session.Call(context.WithoutCancel(ctx), hostagent.Request{Op: hostagent.OpStart, Plan: plan})
	if err != nil && !errors.Is(err, hostagent.ErrDisconnected) {
		return executor.UnconfirmedStart{Job: request.Plan.Record, Err: err}, nil
	}
	return &instanceJob{machine: h.machine, record: request.Plan.Record, startReplyLost: err != nil}, nil
}

func (h *instanceHost) adopt(ctx context.Context) (adopted []executor.Placement) {
	m := h.machine
	// The jobs that are tracked now are noted first, since one may be removed before the reply is read.
	m.e.mu.Lock()
	ours := maps.Clone(m.e.tracked)
	m.e.mu.Unlock()
	report, _ := m.call(ctx, hostagent.Request{Op: hostagent.OpAdopt}) // after an error, the next Adopt tries again
	m.e.mu.Lock()
	defer m.e.mu.Unlock()
	for _, record := range report.Records {
		if !ours[record.ID] && !m.e.tracked[record.ID] {
			adopted = append(adopted, &instanceJob{machine: m, record: record})
		}
	}
	return adopted
}

// hasJob is always false, since the host agent itself keeps the slot of a job that has a record.
func (*instanceHost) hasJob(context.Context, int64) (bool, error) { return false, nil }

// usedByGitLabRunner looks for the folder of this token's checkouts. That tells only until Berth has had a job on the machine.
func (h *instanceHost) usedByGitLabRunner(ctx context.Context, ever bool) (bool, error) {
	if _, state := h.machine.snapshot(); !ever && state.Uses > 0 {
		return false, nil
	}
	builds := path.Join(h.executorInfoFor(*h.home.Load()).BuildsDir, gitlab.ShortToken(h.runner.Token))
	hasCheckouts := `[ -d ` + script.Quote(builds) + ` ]`
	const neverUsedByBerth = `grep -q '"uses":0,' ` + stateDir + `/ledger.json`
	// The folder is tested first, since another manager's job is in the slot table before it makes that folder.
	output, err := h.link.Run(ctx, hasCheckouts+` && `+neverUsedByBerth+` && echo found; exit 0`, nil)
	return output == "found", err
}
