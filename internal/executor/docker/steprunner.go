package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/image"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// installStepRunner copies the program of step_runner_image to the volume that the build container shares, if the job needs that.
// A daemon gives out only a container's files, so this makes one, which never runs.
func (p *placement) installStepRunner(ctx context.Context, spec jobspec.Job, found image.InspectResponse) error {
	if !p.plan.StepRunner.IsCopied() {
		return nil
	}
	var source string
	err := p.retry(ctx, func() (err error) {
		source, err = p.daemon.ensureContainer(ctx, spec.StepRunner(found))
		return err
	})
	if err == nil {
		err = p.retry(ctx, func() error { return p.daemon.copyStepRunner(ctx, source, p.helperID) })
	}
	if err == nil {
		err = p.retry(ctx, func() error { return p.daemon.remove(ctx, source) }) // after a failure, it goes with the job
	}
	switch name := p.plan.StepRunner.From.Image; {
	case errors.Is(err, errNoStepRunner):
		return job.Failf(gitlab.Unsupported, "the job's `run:` steps need GitLab's %s program, and the runner's step_runner_image %q has none at %s",
			job.StepRunnerProgram, name, job.StepRunnerInImage)
	case err != nil:
		return fmt.Errorf("copying %s from the image %q: %w", job.StepRunnerProgram, name, err)
	}
	return nil
}

var errNoStepRunner = errors.New("the image has no step-runner")

// copyStepRunner streams the program from its container to the helper's shared volume.
func (d *daemon) copyStepRunner(ctx context.Context, source, helper string) error {
	ctx, cancel := d.callContext(ctx, writeTimeout)
	defer cancel()
	program, err := d.copyFrom(ctx, source, job.StepRunnerInImage)
	if errdefs.IsNotFound(err) {
		return errNoStepRunner
	}
	if err != nil {
		return err
	}
	defer program.Close()
	archive := tar.NewReader(program)
	header, err := archive.Next()
	if err != nil {
		return err
	}
	if header.Typeflag != tar.TypeReg {
		return errNoStepRunner
	}
	return d.streamTo(ctx, helper, path.Dir(job.SharedStepRunner), func(w io.Writer) error {
		return packProgram(w, path.Base(job.SharedStepRunner), archive, header.Size)
	})
}
