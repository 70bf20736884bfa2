package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// artifactTries is how often a refused transfer, or a download that arrives damaged, is tried.
const artifactTries = 3

// downloadArtifacts unpacks the archives of the job's dependencies, in order.
func (e *engine) downloadArtifacts(ctx context.Context) error {
	if len(e.plan.Dependencies) == 0 {
		return nil
	}
	return e.runStage(ctx, "download_artifacts", "Downloading artifacts", func(ctx context.Context) error {
		for _, dependency := range e.plan.Dependencies {
			e.log.Successf("Downloading artifacts for %s (%d)...", dependency.Name, dependency.ID)
			if err := e.downloadDependency(ctx, dependency); err != nil {
				return transferFailure("downloading the artifacts of "+dependency.Name, err)
			}
		}
		return nil
	})
}

// downloadDependency downloads one earlier job's archive, and unpacks it over the project folder.
func (e *engine) downloadDependency(ctx context.Context, dependency gitlab.Dependency) error {
	file, err := e.tempFile()
	if err != nil {
		return err
	}
	defer file.Close()
	source := e.clients.gitlabJob(dependency.ID, cmp.Or(dependency.Token, e.plan.Record.Token))
	fetch := func(direct bool) error {
		w, err := overwrite(file)
		if err != nil {
			return err
		}
		return source.DownloadArtifacts(ctx, w, direct)
	}
	// Object storage is quicker, but only GitLab is sure to be in the job's reach.
	fetched := fetch(true) == nil
	return e.retryUpTo(ctx, artifactTries, shouldRetryDownload, func() error {
		if !fetched {
			if err := e.retryThroughOutage(ctx, gitlab.Transient, func() error { return fetch(false) }); err != nil {
				return err
			}
		}
		fetched = false
		_, err := e.unpack(ctx, file)
		return err
	})
}

// shouldRetryDownload reports whether another download may go better.
func shouldRetryDownload(err error) bool {
	return isDamaged(err) || isRefusalOtherThan(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound)
}

// isRefusalOtherThan reports whether err is a refusal that may not come again: any but GitLab's own with one of the final statuses.
// It is false for a transient error, which retryThroughOutage has retried already.
func isRefusalOtherThan(err error, final ...int) bool {
	code := gitlab.StatusCode(err)
	isFinal := slices.Contains(final, code) && !gitlab.Intercepted(err)
	return code != 0 && !isFinal && !gitlab.Transient(err)
}

// uploadArtifacts uploads the artifacts and reports whose `when` applies, and returns the first error.
// It goes on after an error, so that a refused archive does not cost the job its reports.
func (e *engine) uploadArtifacts(ctx context.Context, succeeded bool) error {
	due := slices.DeleteFunc(slices.Clone(e.plan.Artifacts), func(artifact gitlab.Artifact) bool {
		return !artifact.When.Applies(succeeded) || (len(artifact.Paths) == 0 && !artifact.Untracked)
	})
	if len(due) == 0 {
		return nil
	}
	name, title := "upload_artifacts_on_success", "Uploading artifacts for successful job"
	if !succeeded {
		name, title = "upload_artifacts_on_failure", "Uploading artifacts for failed job"
	}
	return e.runStage(ctx, name, title, func(ctx context.Context) (firstErr error) {
		for _, artifact := range due {
			artifact.Type = cmp.Or(artifact.Type, "archive")
			artifact.Format = cmp.Or(artifact.Format, "zip")
			if err := e.uploadArtifact(ctx, artifact); err != nil {
				err = transferFailure("uploading the "+artifact.Type+" artifact", err)
				if !succeeded || firstErr != nil { // otherwise it is the job's failure, and is logged as that
					e.log.Errorf("%v", err)
				}
				firstErr = cmp.Or(firstErr, err)
			}
		}
		return firstErr
	})
}

// uploadArtifact packs and sends one artifact. One that matches no file is only a warning.
func (e *engine) uploadArtifact(ctx context.Context, artifact gitlab.Artifact) error {
	e.log.Successf("Uploading the %s artifact...", artifact.Type)
	file, err := e.tempFile()
	if err != nil {
		return err
	}
	defer file.Close()
	name := artifactFilename(e.shellExpand(artifact.Name)[0], artifact.Format)
	err = e.packArtifact(ctx, file, artifact, name)
	if errors.Is(err, archive.ErrNoRegularFile) {
		e.log.Warnf("No files to upload")
		return nil
	}
	if err != nil {
		return err
	}
	content, err := contentOf(file)
	if err != nil {
		return err
	}
	upload := gitlab.Upload{
		Filename: name,
		Type:     artifact.Type,
		Format:   artifact.Format,
		ExpireIn: artifact.ExpireIn,
		Content:  content,
	}
	if err := e.sendArtifact(ctx, upload); err != nil {
		return err
	}
	e.log.Printf("Uploaded %s (%d bytes)", upload.Filename, content.Size())
	return nil
}

// sendArtifact sends a packed artifact to GitLab, with retries.
func (e *engine) sendArtifact(ctx context.Context, upload gitlab.Upload) error {
	api := e.clients.gitlabJob(e.plan.Record.ID, e.plan.Record.Token)
	send := func() error {
		err := api.UploadArtifact(ctx, upload)
		if gitlab.Stalled(err) {
			upload.Stalls++
		}
		return err
	}
	return e.retryUpTo(ctx, artifactTries, shouldRetryUpload, func() error {
		return e.retryThroughOutage(ctx, gitlab.Transient, send)
	})
}

// shouldRetryUpload reports whether a refused upload is worth sending again. GitLab answers 400 to most errors of its storage.
func shouldRetryUpload(err error) bool {
	isTooLarge := gitlab.StatusCode(err) == http.StatusRequestEntityTooLarge // whoever says so
	return !isTooLarge && isRefusalOtherThan(err, http.StatusForbidden)
}

// packArtifact writes an artifact's files to w, with a provenance statement if the job asked for one.
func (e *engine) packArtifact(ctx context.Context, w io.Writer, artifact gitlab.Artifact, name string) error {
	files, err := e.selectFiles(ctx, archive.Selection{Paths: artifact.Paths, Exclude: artifact.Exclude}, artifact.Untracked)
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
	return files.pack(ctx, w, job.Packing{Format: artifact.Format, Level: e.plan.ArtifactPacking.Level})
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
