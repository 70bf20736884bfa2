package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/agent/spool"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// artifactTries is how often a refused transfer, or a download that arrives damaged, is tried.
const artifactTries = 3

// minStreamedSize is the size from which an artifact is sent while it is packed.
const minStreamedSize = 1 << 20

// isRefusalOtherThan reports whether err is a refusal that may not come again: any but GitLab's own with one of the final statuses.
// It is false for a transient error, which retryThroughOutage has retried already.
func isRefusalOtherThan(err error, final ...int) bool {
	code := gitlab.StatusCode(err)
	isFinal := slices.Contains(final, code) && !gitlab.Intercepted(err)
	return code != 0 && !isFinal && !gitlab.Transient(err)
}

// dueArtifacts returns the artifacts and reports whose `when` applies.
func (e *engine) dueArtifacts(succeeded bool) []gitlab.Artifact {
	return slices.DeleteFunc(slices.Clone(e.plan.Artifacts), func(artifact gitlab.Artifact) bool {
		return !artifact.When.Applies(succeeded) || (len(artifact.Paths) == 0 && !artifact.Untracked)
	})
}

// saveResults saves the caches and uploads the artifacts that are due, side by side. It returns the first error of an upload.
func (e *engine) saveResults(ctx context.Context, succeeded bool) error {
	due := e.dueArtifacts(succeeded)
	uploads := newTask(e.log, func(log joblog.Messages) error { return e.uploadArtifacts(ctx, due, succeeded, log) })
	if e.pace.sideBySide && !e.plan.Provenance { // a cache must not pick up the statement
		uploads.start()
		defer uploads.wait()
	}
	e.saveCaches(ctx, succeeded)
	if len(due) == 0 {
		return nil
	}
	return e.runStage(ctx, uploadSection(succeeded), func(context.Context) error { return uploads.finish() })
}

// uploadArtifacts uploads artifacts and reports in order, and returns the first error.
// It goes on after an error, so that a refused archive does not cost the job its reports.
func (e *engine) uploadArtifacts(ctx context.Context, due []gitlab.Artifact, succeeded bool, log joblog.Messages) (firstErr error) {
	for _, artifact := range due {
		artifact.Type = cmp.Or(artifact.Type, "archive")
		artifact.Format = cmp.Or(artifact.Format, "zip")
		if err := e.uploadArtifact(ctx, artifact, log); err != nil {
			err = transferFailure("uploading the "+artifact.Type+" artifact", err)
			if !succeeded || firstErr != nil { // otherwise it is the job's failure, and is logged as that
				log.Errorf("%v", err)
			}
			firstErr = cmp.Or(firstErr, err)
		}
	}
	return firstErr
}

// uploadArtifact packs and sends one artifact. One that matches no file is only a warning.
func (e *engine) uploadArtifact(ctx context.Context, artifact gitlab.Artifact, log joblog.Messages) error {
	log.Successf("Uploading the %s artifact...", artifact.Type)
	file, err := e.tempFile()
	if err != nil {
		return err
	}
	defer file.Close()
	upload := gitlab.Upload{
		Filename: artifactFilename(e.shellExpand(log, artifact.Name)[0], artifact.Format),
		Type:     artifact.Type,
		Format:   artifact.Format,
		ExpireIn: artifact.ExpireIn,
	}
	pack := func(ctx context.Context, w io.Writer) error {
		return e.packArtifact(ctx, w, artifact, upload.Filename, log)
	}
	send := func(ctx context.Context, content *spool.File) error { return e.sendArtifact(ctx, upload, content, log) }
	size, err := spool.Pipe(ctx, file, pack, send)
	if errors.Is(err, archive.ErrNoRegularFile) {
		log.Warnf("No files to upload")
		return nil
	}
	if err != nil {
		return err
	}
	log.Printf("Uploaded %s (%d bytes)", upload.Filename, size)
	return nil
}

// sendArtifact sends an artifact to GitLab, with retries. The first try of a large one begins while it is packed.
// The others state its length, which some proxies demand.
func (e *engine) sendArtifact(ctx context.Context, upload gitlab.Upload, content *spool.File, log joblog.Messages) error {
	api := e.clients.gitlabJob(e.plan.Record.ID, e.plan.Record.Token)
	upload.Content = content
	awaited := int64(minStreamedSize)
	send := func() (err error) {
		if upload.Size, err = content.Await(awaited); err != nil {
			return err
		}
		if upload.Size == awaited {
			upload.Size = gitlab.UnknownSize
		}
		awaited = math.MaxInt64
		err = api.UploadArtifact(ctx, upload)
		if gitlab.Stalled(err) {
			upload.Stalls++
		}
		return err
	}
	return retryUpTo(ctx, log, artifactTries, shouldRetryUpload, func() error {
		return e.retryThroughOutage(ctx, log, gitlab.Transient, send)
	})
}

// shouldRetryUpload reports whether a refused upload is worth sending again. GitLab answers 400 to most errors of its storage.
func shouldRetryUpload(err error) bool {
	isTooLarge := gitlab.StatusCode(err) == http.StatusRequestEntityTooLarge // whoever says so
	return !isTooLarge && isRefusalOtherThan(err, http.StatusForbidden)
}

// packArtifact writes an artifact's files to w, with a provenance statement if the job asked for one.
func (e *engine) packArtifact(ctx context.Context, w io.Writer, artifact gitlab.Artifact, name string, log joblog.Messages) error {
	files, err := e.selectFiles(ctx, archive.Selection{Paths: artifact.Paths, Exclude: artifact.Exclude}, artifact.Untracked, log)
	if err != nil {
		return err
	}
	defer files.root.Close()
	if len(files.names) == 0 {
		return archive.ErrNoRegularFile
	}
	if e.plan.Provenance && artifact.Type == "archive" {
		statement := strings.TrimSuffix(name, ".zip") + "-metadata.json"
		files.names = slices.DeleteFunc(files.names, func(name string) bool { return name == statement })
		if err := e.writeProvenance(ctx, files.root, files.names, statement); err != nil {
			return fmt.Errorf("writing %s: %w", statement, err)
		}
		files.names = append(files.names, statement)
	}
	return archive.Pack(ctx, w, files.root, files.names, archive.Format(artifact.Format), archive.Level(e.plan.ArtifactPacking.Level))
}

// artifactFilename returns the name under which an artifact is uploaded.
func artifactFilename(name, format string) string {
	name = path.Base(name)
	if name == "." || name == "/" {
		name = "artifacts"
	}
	switch archive.Format(format) {
	case archive.Raw:
		return name
	case archive.Gzip:
		return name + ".gz"
	}
	return name + ".zip"
}

// transferFailure turns a failed transfer into the job's failure: a dependency failure if GitLab was down, and else a script failure.
func transferFailure(doing string, err error) error {
	if gitlab.Transient(err) {
		return job.Failf(gitlab.DependencyFailure, "%s: %v", doing, err)
	}
	failure := job.Failf(gitlab.ScriptFailure, "%s: %v", doing, err)
	failure.ExitCode = 1
	if gitlab.StatusCode(err) == http.StatusRequestEntityTooLarge {
		failure.Message += ". Upload less, or raise GitLab's maximum artifacts size"
	}
	return failure
}
