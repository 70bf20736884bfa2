package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

func runHelper(ctx context.Context) error {
	// The job's image may run as any user, or change user on the way.
	syscall.Umask(0)
	plan, err := os.Open(job.PlanFile)
	if err != nil {
		return err
	}
	defer plan.Close()
	listener, err := script.Listen()
	if err != nil {
		return err
	}
	// This comes before any child is started: a program cannot be run while any process has it open for writing.
	if err := invite(listener.Invitation); err != nil {
		return fmt.Errorf("copying the agent for the build container: %w", err)
	}
	return os.WriteFile(job.OutcomeFile, run(ctx, plan, &containers{listener: listener}).Encode(), 0o666)
}

// invite lets the build container, which waits for the invitation in `sh`, go on.
func invite(invitation script.Invitation) error {
	if err := install(); err != nil {
		return err
	}
	encoded, _ := json.Marshal(invitation)
	const unfinished = job.InvitationFile + ".part"
	if err := os.WriteFile(unfinished, encoded, 0o644); err != nil {
		return err
	}
	return os.Rename(unfinished, job.InvitationFile)
}

// install copies this program to the shared volume, unless an init container has.
func install() error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	if _, err := os.Stat(job.SharedAgent); err == nil {
		return nil
	}
	duplicate, err := os.OpenFile(job.SharedAgent, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(duplicate, self)
	return errors.Join(err, duplicate.Close())
}

// runBuild does not act on SIGTERM. The helper gets one too and stops the script, and so knows why it stopped.
func runBuild() error {
	encoded, err := os.ReadFile(job.InvitationFile)
	if err != nil {
		return err
	}
	var invitation script.Invitation
	if err := errors.Join(json.Unmarshal(encoded, &invitation), os.Remove(job.InvitationFile)); err != nil {
		return err
	}
	// The checkout may belong to another user than the script's, and git would then refuse to work in it.
	const gitSettings = "GIT_CONFIG_PARAMETERS"
	if err := os.Setenv(gitSettings, strings.TrimSpace(os.Getenv(gitSettings)+" 'safe.directory=*'")); err != nil {
		return err
	}
	return script.Serve(invitation, job.SharedDir)
}

// containers is a place where the agent is the helper, and scripts run in the build container.
type containers struct {
	listener *script.Listener
	build    *script.Remote
}

func (*containers) scratchDir() string { return job.SharedDir }

func (*containers) prepare(_ context.Context, plan *job.Plan, _ *joblog.Log) error {
	return errors.Join(os.MkdirAll(plan.ProjectDir, 0o777), os.MkdirAll(plan.TempDir, 0o777))
}

func (c *containers) scripts(ctx context.Context, plan *job.Plan, log *joblog.Log, _ script.Runner) (_ script.Runner, err error) {
	// The manager sees why a container does not start, so the agent leaves the explaining to it.
	starting, cancel := context.WithTimeoutCause(ctx, plan.StartTimeout,
		fmt.Errorf("%w within %s", errNotStarted, plan.StartTimeout))
	defer cancel()
	c.build, err = c.listener.Accept(starting, log.Stream(joblog.Commands, joblog.Stdout), log.Stream(joblog.Commands, joblog.Stderr))
	if err != nil {
		return nil, err
	}
	if err := awaitServices(starting, plan.Services, log); err != nil {
		return nil, err
	}
	if account := c.build.Account; account.UID != 0 && account.UID != os.Getuid() {
		err = errors.Join(handOver(plan.ProjectDir, account), handOver(plan.TempDir, account))
	}
	if err != nil {
		return nil, job.Failf(gitlab.SystemFailure, "giving the project folder to the image's user: %v", err)
	}
	return c.build, nil
}

var errNotStarted = errors.New("the job's containers did not all start")

// handOver lets the image's user change what the agent made. Ownership is best, since git insists on it,
// but only root can give files away.
func handOver(dir string, account script.Account) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrPermission) {
			return nil // an earlier job's, on a volume that is kept
		}
		if err != nil || os.Lchown(path, account.UID, account.GID) == nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		if info, err := entry.Info(); err == nil {
			owner := info.Mode().Perm() >> 6
			_ = os.Chmod(path, info.Mode()|owner<<3|owner)
		}
		return nil
	})
}

func (*containers) explain(ctx context.Context, plan *job.Plan, log *joblog.Log, failed bool) {
	if len(plan.Services) == 0 {
		return
	}
	if notice := readNotice(ctx, failed); notice != "" {
		log.Warnf("%s", notice)
	}
}

// mute leaves the build container running: were it to exit before the helper, the manager would take it for dead.
func (c *containers) mute() {
	if c.build != nil {
		c.build.Mute()
	}
}

func (c *containers) close() {
	if c.build != nil {
		c.build.Close()
	}
}
