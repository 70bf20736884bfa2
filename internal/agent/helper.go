package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/agent/guard"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// runHelper runs the job from the helper container, and writes its outcome to outcomeFile.
func runHelper(ctx context.Context, outcomeFile string, newBackend func(*job.Plan) (backend, error)) error {
	// The job's image may run as any user, or change user on the way.
	syscall.Umask(0)
	encoded, err := readPlanParts(job.PlanFile)
	if err != nil {
		return err
	}
	outcome := run(ctx, bytes.NewReader(encoded), func(plan *job.Plan) (backend, error) {
		trustMountedCA(plan)
		return newBackend(plan)
	})
	if err := os.WriteFile(outcomeFile, outcome.Encode(), 0o666); err != nil || !outcome.Unstarted {
		return err
	}
	return errUnstarted
}

// errUnstarted leads to the exit code job.ExitUnstarted.
var errUnstarted = errors.New("nothing of a job has run")

// readPlanParts returns a plan's file, and the parts that follow it where the plan does not fit one Secret.
func readPlanParts(planFile string) (encoded []byte, _ error) {
	for position := 0; ; position++ {
		part, err := os.ReadFile(job.PlanPart(planFile, position))
		if position > 0 && errors.Is(err, fs.ErrNotExist) {
			return encoded, nil
		}
		if err != nil {
			return nil, err
		}
		encoded = append(encoded, part...)
	}
}

// containerBackend is what the pod and Docker backends share: the agent is the helper, and scripts run in the build container.
type containerBackend struct {
	jobDirs
	services serviceWatcher
	listener *script.Listener
	// buildEndedFile and delayFile are where the manager says that the build container has ended, and what holds the containers up. Either may be empty.
	buildEndedFile, delayFile string
	// connected is closed once build is set.
	connected chan struct{}
	build     *script.Remote
	// sharedModes is what hasSharedModes returns.
	sharedModes bool
}

// listen opens the helper's socket, and copies the agent for the build container.
// It must come before any child is started: a program cannot be run while any process has it open for writing.
func (c *containerBackend) listen(addresses ...script.Address) (err error) {
	if c.listener, err = script.Listen(addresses...); err != nil {
		return err
	}
	c.connected = make(chan struct{})
	if err := installAgent(); err != nil {
		return fmt.Errorf("copying the agent for the build container: %w", err)
	}
	return nil
}

// publishConnectInfo lets the build container, which waits in `sh`, start its agent.
func (c *containerBackend) publishConnectInfo() error {
	encoded, _ := json.Marshal(c.listener.ConnectInfo)
	if err := publishFile(job.ConnectInfoFile, encoded); err != nil {
		return err
	}
	return os.WriteFile(job.InstalledFile, nil, 0o644)
}

// publishFile makes a file appear whole, for another container that waits for it.
func publishFile(name string, content []byte) error {
	unfinished := name + ".part"
	if err := os.WriteFile(unfinished, content, 0o644); err != nil {
		return err
	}
	return os.Rename(unfinished, name)
}

// installAgent copies this program to the shared volume, unless an init container has.
func installAgent() error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	if _, err := os.Stat(job.SharedAgent); err == nil {
		return nil
	}
	const unfinished = job.SharedAgent + ".part"
	duplicate, err := os.OpenFile(unfinished, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(duplicate, self)
	if err := errors.Join(err, duplicate.Close()); err != nil {
		return err
	}
	return os.Rename(unfinished, job.SharedAgent)
}

func (*containerBackend) scratchDir() string { return job.SharedDir }

func (*containerBackend) scriptDir(*job.Plan) string { return job.SharedDir }

func (*containerBackend) processGuard() *guard.Guard { return nil }

func (*containerBackend) startsBeforeBuild() bool { return true }

func (c *containerBackend) hasSharedModes() bool { return c.sharedModes }

// awaitFile waits for a file that comes as the build container starts. The script waits for this, so it looks often.
func (c *containerBackend) awaitFile(ctx context.Context, name string) error {
	began := time.Now()
	for !exists(name) {
		if exists(c.buildEndedFile) {
			return script.ErrBuildContainerGone
		}
		if !backoff.Sleep(ctx, min(time.Millisecond+time.Since(began)/200, 20*time.Millisecond)) {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (c *containerBackend) prepare(ctx context.Context, plan *job.Plan, log *joblog.Log) error {
	if plan.Record.DebugServices {
		c.services.startCopyingLogs(log)
	}
	return c.acquire(ctx, plan, log, 0o777)
}

var errNotStarted = errors.New("the job's containers did not all start")

// withStartTimeout bounds the wait for the other containers. The manager sees why one does not start, so the agent leaves the explaining to it.
func withStartTimeout(ctx context.Context, plan *job.Plan) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, plan.StartTimeout, fmt.Errorf("%w within %s", errNotStarted, plan.StartTimeout))
}

// awaitBuildContainer waits until watchContainers has the build container's connection, and gives its user the job's folders.
func (c *containerBackend) awaitBuildContainer(ctx context.Context, plan *job.Plan) error {
	select {
	case <-c.connected:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err := c.grantJobDirs(plan, c.build.User); err != nil {
		return job.Failf(gitlab.SystemFailure, "giving the project folder to the image's user: %v", err)
	}
	return nil
}

// grantJobDirs lets the image's user change the job's folders, unless that is root or the helper's own.
func (c *containerBackend) grantJobDirs(plan *job.Plan, user script.User) error {
	if user.UID == 0 || user.UID == os.Getuid() {
		return nil
	}
	return errors.Join(c.grantAccess(plan.ProjectDir, user), c.grantAccess(plan.TempDir, user))
}

// grantAccess lets the image's user change all that is in dir. It changes the owner, since git insists on that.
// Only root may, so any other agent gives the owner's permissions to all.
func (c *containerBackend) grantAccess(dir string, user script.User) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		// An earlier job's folder on a volume that is kept may be closed, and a cache's staging folder is being removed.
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil || isOwnedBy(info, user) { // to change it anyway would make a cache read the file again
			return nil
		}
		if os.Lchown(path, user.UID, user.GID) != nil && entry.Type() != fs.ModeSymlink {
			c.sharedModes = true
			_ = os.Chmod(path, archive.SharedMode(info.Mode()))
		}
		return nil
	})
}

func isOwnedBy(info fs.FileInfo, user script.User) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == user.UID && int(stat.Gid) == user.GID
}

func (c *containerBackend) reportServices(ctx context.Context, plan *job.Plan, log *joblog.Log, failed bool) {
	if len(plan.Services) > 0 {
		c.services.reportServices(ctx, log, failed)
	}
}

// discardOutput stops logging what the containers print. It leaves the build container running:
// were that to exit before the helper, the manager would take it for dead.
func (c *containerBackend) discardOutput() {
	c.services.stopCopyingLogs()
	if c.build != nil {
		c.build.DiscardOutput()
	}
}

func (c *containerBackend) close() {
	c.release()
	if c.build != nil {
		c.build.Close()
	}
}
