package debug

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"time"

	"github.com/berth-ci/berth/internal/agent/debugshell"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/jobexec"
	"github.com/berth-ci/berth/internal/localjob"
)

// endPollInterval is how often a shell's job is looked for.
const endPollInterval = time.Second

// Host is this machine. Its jobs are those of the shell executor, and of the ssh and instance executors of other machines.
type Host struct{}

func (Host) find(_ context.Context, jobID int64) ([]Job, error) {
	running, err := debugshell.FindOnHost(debugshell.LinkDir, jobID)
	if err != nil {
		return nil, fmt.Errorf("this host: %w", err)
	}
	if len(running) == 0 {
		return nil, errors.New("it is not running on this host")
	}
	var found []Job
	for _, each := range running {
		process, err := localjob.AgentProcessAs(each.UID)
		account := accountName(each.UID) // any account can claim to run a job, so the user is told which does
		found = append(found, Job{
			Name:        account + "/" + each.Name,
			Where:       "on this host as " + account,
			unavailable: err,
			exec:        hostJob{HostJob: each, id: jobID, agent: process}.exec,
		})
	}
	return found, nil
}

func accountName(uid int) string {
	id := strconv.Itoa(uid)
	if account, err := user.LookupId(id); err == nil {
		return account.Username
	}
	return id
}

type hostJob struct {
	debugshell.HostJob
	id    int64
	agent jobexec.Process
}

// exec ends the command with the job, as a container's end would, since the next job may use the folder.
func (h hostJob) exec(ctx context.Context, command jobexec.Command) (int, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for backoff.Sleep(ctx, endPollInterval) {
			if h.hasEnded() {
				cancel(errors.New("the job has ended"))
			}
		}
	}()
	command.Argv = job.DebugArgsOnHost(h.Name, command.Argv...)
	h.agent.Env = []string{"TERM=" + os.Getenv("TERM")}
	return jobexec.Local(ctx, h.agent, command)
}

func (h hostJob) hasEnded() bool {
	running, err := debugshell.FindOnHost(debugshell.LinkDir, h.id)
	return err == nil && !slices.Contains(running, h.HostJob)
}
