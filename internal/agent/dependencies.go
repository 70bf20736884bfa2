package agent

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/agent/download"
	"github.com/berth-ci/berth/internal/gitlab"
)

// dependencyDownloads are the archives of the earlier jobs that this one needs.
type dependencyDownloads struct {
	*engine
	// prefetched has the downloads that have begun before their turn, by their position in the plan.
	prefetched map[int]*artifactDownload
}

// artifactDownload is one try at downloading an archive.
type artifactDownload struct {
	*download.Download
	file *os.File
}

func (d *artifactDownload) close() {
	d.Stop()
	_ = d.file.Close()
}

func (e *engine) newDependencyDownloads() *dependencyDownloads {
	return &dependencyDownloads{engine: e, prefetched: map[int]*artifactDownload{}}
}

// prefetch begins each archive's first try. One that cannot begin is left for its turn, when the log can say why.
func (d *dependencyDownloads) prefetch(ctx context.Context) {
	for position, dependency := range d.plan.Dependencies {
		if started, err := d.startDownload(ctx, dependency, true); err == nil {
			d.prefetched[position] = started
		}
	}
}

func (d *dependencyDownloads) close() {
	for _, started := range d.prefetched {
		started.close()
	}
}

// startDownload begins a download. The first try is direct: GitLab may redirect it to object storage.
func (d *dependencyDownloads) startDownload(ctx context.Context, dependency gitlab.Dependency, direct bool) (*artifactDownload, error) {
	api := d.clients.gitlabJob(dependency.ID, cmp.Or(dependency.Token, d.plan.Record.Token))
	client, request, err := api.ArtifactsRequest(ctx, direct)
	if err != nil {
		return nil, err
	}
	file, err := d.tempFile()
	if err != nil {
		return nil, err
	}
	// A second try is one request, so that it passes a rate limit which the first may have met.
	source := download.Source{Client: client, Request: request, InOnePiece: !direct}
	return &artifactDownload{d.clients.downloads.Start(ctx, source, file), file}, nil
}

// unpackAll unpacks the archives over the project folder, in order.
func (d *dependencyDownloads) unpackAll(ctx context.Context) error {
	if len(d.plan.Dependencies) == 0 {
		return nil
	}
	return d.runStage(ctx, downloadSection, d.unpackEach)
}

func (d *dependencyDownloads) unpackEach(ctx context.Context) error {
	for position, dependency := range d.plan.Dependencies {
		d.log.Successf("Downloading artifacts for %s (%d)...", dependency.Name, dependency.ID)
		started := d.prefetched[position]
		delete(d.prefetched, position)
		if err := d.unpack(ctx, dependency, started); err != nil {
			return transferFailure("downloading the artifacts of "+dependency.Name, err)
		}
	}
	return nil
}

// unpack downloads one archive, with retries, and unpacks it. It takes over the first try, which is nil unless it has begun.
func (d *dependencyDownloads) unpack(ctx context.Context, dependency gitlab.Dependency, current *artifactDownload) error {
	defer func() {
		if current != nil {
			current.close()
		}
	}()
	fetch := func(direct bool) (err error) {
		if current == nil {
			if current, err = d.startDownload(ctx, dependency, direct); err != nil {
				return err
			}
		}
		if _, err = current.AwaitAll(); err != nil { // a zip's directory is at its end
			current.close()
			current = nil
		}
		return err
	}
	// Object storage is quicker, but only GitLab is sure to be in the job's reach.
	_ = fetch(true)
	return retryUpTo(ctx, d.log, artifactTries, shouldRetryDownload, func() error {
		if err := d.retryThroughOutage(ctx, d.log, gitlab.Transient, func() error { return fetch(false) }); err != nil {
			return err
		}
		downloaded := current
		current = nil
		defer downloaded.close()
		return d.unpackDownload(ctx, downloaded)
	})
}

func (d *dependencyDownloads) unpackDownload(ctx context.Context, downloaded *artifactDownload) error {
	root, err := d.projectDir.open()
	if err != nil {
		return err
	}
	defer root.Close()
	size, err := downloaded.Size()
	if err != nil {
		return err
	}
	return archive.Unpack(ctx, root, downloaded.file, size)
}

// shouldRetryDownload reports whether another download may go better.
func shouldRetryDownload(err error) bool {
	return errors.Is(err, archive.ErrDamaged) ||
		errors.Is(err, download.ErrReplaced) ||
		isRefusalOtherThan(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound)
}
