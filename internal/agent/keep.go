package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
)

// A failed job that is kept for debugging is reported as any other, and its helper exits. Only the build container and the services stay.

// keptFilesDir is the folder on the agent's own volume that holds a kept job's tempFiles.
const keptFilesDir = "kept-files"

// willKeep reports whether a job that has ended with err is to be kept.
func (e *engine) willKeep(err error) bool {
	hasFailedByItself := err != nil && statusAfter(err) != statusCanceled && isReportedByAgent(err)
	return e.plan.Keep.For > 0 && hasFailedByItself && e.hasDirs && e.backend.canKeepBuild()
}

// tempFiles returns what a shell needs of the job's temporary folder, by the files' names: the file variables and $GITLAB_ENV.
func (e *engine) tempFiles() map[string]string {
	files := map[string]string{filepath.Base(envFile(e.plan)): readUnlessLink(envFile(e.plan))}
	for _, variable := range e.plan.Variables {
		if variable.File {
			files[variable.Key] = variable.Value
		}
	}
	return files
}

// prepareToKeep gives a job that has been cleaned up its tempFiles back, and tells its log that it is kept.
func (e *engine) prepareToKeep(files map[string]string, status jobStatus) {
	e.status = status
	if err := e.linkTempFiles(files); err != nil {
		e.log.Warnf("A shell in this job will lack its file variables: %v", err)
	}
	e.allowDebugShells()
	e.log.Printf("%s", keepNotice(e.plan))
	e.isKept = true
}

// linkTempFiles writes the files to the agent's own volume, and links to them from the temporary folder.
// That folder may outlive the containers, and nothing of the job would be left to remove secrets from it.
func (e *engine) linkTempFiles(files map[string]string) error {
	volume, err := os.OpenRoot(e.backend.scratchDir()) // the job's processes still run, and can put links in it
	if err != nil {
		return err
	}
	defer volume.Close()
	if err := errors.Join(volume.RemoveAll(keptFilesDir), volume.Mkdir(keptFilesDir, 0o700)); err != nil {
		return err
	}
	if err := e.tempDir.checkNoLink(); err != nil {
		return err
	}
	if err := os.MkdirAll(e.tempDir.real, 0o777); err != nil {
		return err
	}
	links, err := e.tempDir.open()
	if err != nil {
		return err
	}
	defer links.Close()
	for name, content := range files {
		file := filepath.Join(keptFilesDir, name)
		err = errors.Join(err, volume.WriteFile(file, []byte(content), 0o666), links.Symlink(filepath.Join(volume.Name(), file), name))
	}
	return errors.Join(err, volume.Chmod(keptFilesDir, 0o755)) // the image may have any user
}

// keepNotice returns the log's line that says for how long the job is kept, and how to get in.
func keepNotice(plan *job.Plan) string {
	keep := plan.Keep
	if keep.Namespace == "" {
		return fmt.Sprintf("The job's containers are kept for up to %s. To open a shell in them: berth debug %d --executor docker", keep.For, plan.Record.ID)
	}
	return fmt.Sprintf("The job's pod is kept for up to %s. To open a shell in it: berth debug %d --namespace %s", keep.For, plan.Record.ID, keep.Namespace)
}

func (c *containerBackend) canKeepBuild() bool {
	return c.build != nil && c.build.IsConnected()
}

func (c *containerBackend) keepBuild(duration time.Duration) error { return c.build.Keep(duration) }

func (*hostBackend) canKeepBuild() bool { return false }

func (*hostBackend) keepBuild(time.Duration) error { return script.ErrBuildContainerGone }
