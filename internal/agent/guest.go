package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/berth-ci/berth/internal/agent/guest"
	"github.com/berth-ci/berth/internal/agent/uplink"
	"github.com/berth-ci/berth/internal/agent/usage"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// errStageFailed gives the driver a failed script. The reply has said why.
var errStageFailed = errors.New("the stage has failed")

// runInGuest runs one stage of a job inside a driver's environment. The agent on the manager's host masks its output, and sends it to GitLab.
func runInGuest(ctx context.Context, input io.Reader, output io.Writer) error {
	request, err := guest.ReadRequest(input)
	if err != nil {
		return err
	}
	var result guest.Result
	if result.Caches, err = runRequest(ctx, request, output); err != nil {
		result.Failure = job.AsFailure(err)
	}
	if err := request.Marker.WriteResult(output, result); err != nil || result.Failure == nil {
		return err
	}
	return errStageFailed
}

// runRequest runs a stage on an engine of its own, and returns its phrases for the summary.
func runRequest(ctx context.Context, request guest.Request, output io.Writer) (caches []string, err error) {
	plan, err := job.DecodePlan(bytes.NewReader(request.Plan))
	if err != nil {
		return nil, err
	}
	backend := &hostBackend{}
	defer backend.close()
	e, err := newGuestEngine(plan, backend, output)
	if err != nil {
		return nil, err
	}
	e.status = jobStatus(request.Status)
	defer e.uplink.Close()
	defer e.log.Finish()
	defer e.local.Close()
	defer e.caches.Close()

	// A driver may pass no signal on, and may never remove its environment.
	ctx, cancel := context.WithDeadline(ctx, plan.Record.TokenExpiry())
	defer cancel()
	err = e.runGuestStage(ctx, request.Stage)
	return e.summary.Caches, err
}

// newGuestEngine returns an engine whose log is the output. Its uplink sends no log, and only asks whether GitLab is down.
func newGuestEngine(plan *job.Plan, backend backend, output io.Writer) (*engine, error) {
	pace := paceFor(usage.MemoryLimit(os.DirFS("/")))
	clients, err := newClients(plan.GitLab, pace.connections)
	if err != nil {
		return nil, err
	}
	// The builds folder is the only one that is sure to be writable.
	scratchDir := filepath.Dir(plan.ProjectDir)
	if err := os.MkdirAll(scratchDir, 0o777); err != nil {
		return nil, fmt.Errorf("%w; builds_dir must be writable in the driver's environment", err)
	}
	link, err := uplink.Open(clients.gitlabJob(plan.Record.ID, plan.Record.Token), uplink.Options{ScratchDir: scratchDir})
	if err != nil {
		return nil, err
	}
	e := assembleEngine(plan, backend, clients, pace, link, joblog.New(output, joblog.Options{}))
	e.contact.settled = make(chan struct{})
	close(e.contact.settled) // the host's agent has reached GitLab
	return e, nil
}

// runGuestStage does the work of one stage.
func (e *engine) runGuestStage(ctx context.Context, stage guest.Stage) error {
	if stage == guest.GetSources {
		if err := e.makeJobFiles(ctx); err != nil {
			return err
		}
		return e.getSources(ctx, func() {})
	}
	if err := e.resolveDirs(); err != nil {
		return err
	}
	if e.status != statusRunning {
		e.log.AvoidCoverageMatches()
	}
	succeeded := stage == guest.ArchiveCache || stage == guest.UploadArtifactsOnSuccess
	switch stage {
	case guest.RestoreCache:
		e.restoreCachesInGuest(ctx)
		return nil
	case guest.DownloadArtifacts:
		downloads := e.newDependencyDownloads()
		defer downloads.close()
		if e.pace.sideBySide {
			downloads.prefetch(ctx)
		}
		return downloads.unpackEach(ctx)
	case guest.ArchiveCache, guest.ArchiveCacheOnFailure:
		e.recallRestoredCaches()
		e.saveEachCache(ctx, e.dueCaches(succeeded))
		return nil
	case guest.UploadArtifactsOnSuccess, guest.UploadArtifactsOnFailure:
		return e.uploadArtifacts(ctx, e.dueArtifacts(succeeded), succeeded, e.log)
	case guest.CleanupFileVariables:
		return e.cleanUpGuest(ctx)
	case guest.PrepareScript, guest.GetSources:
	}
	return fmt.Errorf("there is no stage named %q", stage)
}

// restoredCachesFile tells the process that saves the caches what another has restored.
func (e *engine) restoredCachesFile() string { return filepath.Join(e.plan.TempDir, ".berth.restored") }

func (e *engine) restoreCachesInGuest(ctx context.Context) {
	if e.pace.sideBySide {
		e.caches.Fetch(ctx)
	}
	e.summary.Caches = e.caches.Restore(ctx)
	var restored bytes.Buffer
	err := e.caches.WriteRestored(&restored)
	if err == nil {
		err = os.WriteFile(e.restoredCachesFile(), restored.Bytes(), 0o666)
	}
	if err != nil {
		e.log.Warnf("The cache will be saved whole: %v", err)
	}
}

// recallRestoredCaches lets a cache that is unchanged be left alone. If the job has removed the file, each is saved whole.
func (e *engine) recallRestoredCaches() {
	if file, err := os.Open(e.restoredCachesFile()); err == nil {
		defer file.Close()
		_ = e.caches.ReadRestored(file)
	}
}

// cleanUpGuest removes the job's secrets and the agent's copy, and whatever FF_ENABLE_JOB_CLEANUP asks for.
func (e *engine) cleanUpGuest(ctx context.Context) error {
	var err error
	if e.cleansUpProjectDir() {
		err = e.revertProjectDir(ctx)
	}
	_ = os.Remove(guest.CopyPath(e.plan))
	err = errors.Join(err, removeOrEmpty(e.plan.TempDir))
	if hasNestedTemp(e.plan) {
		_ = os.Remove(filepath.Dir(e.plan.TempDir)) // unless another job's is in it
	}
	return err
}
