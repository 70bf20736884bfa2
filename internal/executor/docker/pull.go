package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/image"
	logins "github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
)

const (
	// pullTries is how often a pull is tried while its registry is throttling or unavailable.
	pullTries = 4
	// firstProgress is when a pull first logs its progress. Each later line comes at 1.5 times the age of the one before.
	firstProgress = 3 * time.Second
	// pullStallTimeout is how long a pull may go without a message from the daemon.
	pullStallTimeout = 10 * time.Minute
)

// puller gets images onto the daemon.
type puller struct {
	daemon   *daemon
	keychain *registry.Keychain
	logLine  func(string)
	// waiting is told of a pull that is slow or failing. It may be nil.
	waiting func(job.Delay)
}

// ensureImage gets a container's image onto the daemon, by trying its pull policies in order. Its error is a *job.Failure.
func (p puller) ensureImage(ctx context.Context, wanted job.Container) (found image.InspectResponse, err error) {
	platform, err := jobspec.ParsePlatform(wanted.Platform)
	if err != nil {
		return found, err
	}
	for i, policy := range wanted.PullPolicies {
		if i > 0 {
			p.logLine(fmt.Sprintf("WARNING: %v. Trying the pull policy %s...", err, policy))
		}
		found, err = p.applyPolicy(ctx, policy, wanted.Image, platform)
		if err == nil || ctx.Err() != nil {
			return found, err
		}
	}
	return found, pullFailure(wanted.Image, err)
}

// applyPolicy returns the image, after a pull if the policy calls for one.
func (p puller) applyPolicy(ctx context.Context, policy, name string, platform *ocispec.Platform) (image.InspectResponse, error) {
	if policy != "always" {
		found, err := p.inspectLocal(ctx, name, platform)
		if policy != "if-not-present" || !errors.Is(err, errImageMissing) {
			return found, err
		}
	}
	if err := p.pull(ctx, name, platform); err != nil {
		return image.InspectResponse{}, err
	}
	return p.inspectLocal(ctx, name, platform)
}

// pullFailure explains to the job's author why the last pull policy gave no image.
func pullFailure(name string, err error) *job.Failure {
	switch {
	case isConnectionError(err):
		return job.AsFailure(err)
	case errors.Is(err, errImageMissing):
		return job.Failf(gitlab.ImagePullFailure, "the image %q %v", name, err)
	}
	class := classifyPullError(err, name)
	cause := job.CauseImage
	if class == registry.Transient {
		cause = job.CauseRegistry
	}
	return job.Failf(gitlab.ImagePullFailure, "the image %q cannot be pulled: %v. %s", name, err, class.Advice()).WithCause(cause)
}

var errImageMissing = errors.New("is not on the daemon")

// inspectLocal returns an image that the daemon has for the platform, which may be nil. Otherwise its error wraps errImageMissing.
func (p puller) inspectLocal(ctx context.Context, name string, platform *ocispec.Platform) (image.InspectResponse, error) {
	found, err := p.daemon.inspectImage(ctx, name)
	switch {
	case errdefs.IsNotFound(err):
		return found, fmt.Errorf("%w, and the pull policy allows no pull", errImageMissing)
	case err != nil || platform == nil:
		return found, err
	case found.Descriptor != nil && !versions.LessThan(p.daemon.apiVersion, platformAPI): // only the containerd store gives a descriptor
		return p.inspectPlatform(ctx, found, platform)
	case found.Architecture != platform.Architecture:
		return found, platformMissingError(platform, found)
	}
	return found, nil
}

// inspectPlatform picks one platform from the containerd store, which keeps all of an image's platforms under one name and id.
// It asks by that id, since another job's pull can move the name.
func (p puller) inspectPlatform(ctx context.Context, all image.InspectResponse, platform *ocispec.Platform) (image.InspectResponse, error) {
	found, err := p.daemon.inspectImage(ctx, all.ID, client.ImageInspectWithPlatform(platform))
	if errdefs.IsNotFound(err) || err == nil && found.Architecture == "" { // a pull that was cut short leaves a manifest with no config
		return found, platformMissingError(platform, all)
	}
	found.ID = all.ID // the answer has the digest of the platform's manifest, from which the daemon cannot create a container
	return found, err
}

func platformMissingError(wanted *ocispec.Platform, found image.InspectResponse) error {
	missing := path.Join(wanted.Architecture, wanted.Variant)
	present := path.Join(found.Architecture, found.Variant)
	return fmt.Errorf("%w for %s, only for %s", errImageMissing, missing, present)
}

func (d *daemon) inspectImage(ctx context.Context, name string, options ...client.ImageInspectOption) (image.InspectResponse, error) {
	var found client.ImageInspectResult
	err := retryThroughOutage(ctx, func(bool) (err error) {
		found, err = d.ImageInspect(ctx, name, options...)
		return err
	})
	return found.InspectResponse, err
}

// pull has the daemon pull an image, and tries again after errors that may pass.
func (p puller) pull(ctx context.Context, name string, platform *ocispec.Platform) error {
	options := client.ImagePullOptions{RegistryAuth: p.announcePull(ctx, name)}
	if platform != nil {
		options.Platforms = []ocispec.Platform{*platform}
	}
	var lastErr atomic.Pointer[error]
	stopReporting := p.reportDelay(name, &lastErr)
	defer stopReporting()
	tries := 0
	isRetryable := func(err error) bool {
		return tries < pullTries && !isConnectionError(err) && classifyPullError(err, name) == registry.Transient
	}
	return backoff.Retry(ctx, isRetryable, func() error {
		tries++
		err := retryThroughOutage(ctx, func(bool) error { return p.pullOnce(ctx, name, options) })
		if err != nil {
			lastErr.Store(&err)
		}
		return err
	})
}

// reportDelay says that the job waits for the image, at intervals until stop is called. A quick pull is never reported.
func (p puller) reportDelay(name string, lastErr *atomic.Pointer[error]) (stop func()) {
	if p.waiting == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for backoff.Sleep(ctx, firstProgress) {
			delay := job.Delay{For: "an image", Detail: fmt.Sprintf("%q is being pulled", name)}
			if err := lastErr.Load(); err != nil {
				failure := pullFailure(name, *err)
				delay = job.Delay{For: "the registry", Detail: failure.Message, Reason: failure.Reason, Cause: failure.Cause}
			}
			p.waiting(delay)
		}
	})
	return func() {
		cancel()
		reporter.Wait()
		p.waiting(job.Delay{})
	}
}

// announcePull logs that the image is pulled, and with whose login. It returns that login as the daemon takes it, or "".
func (p puller) announcePull(ctx context.Context, name string) string {
	login, err := p.keychain.Find(ctx, name)
	switch {
	case err != nil:
		p.logLine(fmt.Sprintf("WARNING: %v\nPulling %s without a login...", err, name))
		return ""
	case login == nil:
		p.logLine(fmt.Sprintf("Pulling %s...", name))
		return ""
	}
	p.logLine(fmt.Sprintf("Pulling %s with a login from %s...", name, login.Source))
	encoded, _ := authconfig.Encode(logins.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken})
	return encoded
}

// pullOnce makes one try at a pull, and logs its progress now and then.
func (p puller) pullOnce(ctx context.Context, name string, options client.ImagePullOptions) error {
	ctx, cancel := p.daemon.callContext(ctx, 24*time.Hour)
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	stall := time.AfterFunc(pullStallTimeout, func() { abort(fmt.Errorf("the pull made no progress for %s", pullStallTimeout)) })
	defer stall.Stop()
	response, err := p.daemon.ImagePull(ctx, name, options)
	if err != nil {
		return cmp.Or(context.Cause(ctx), unwrapJSON(err))
	}
	defer response.Close()
	began := time.Now()
	due := firstProgress
	progress := pullProgress{}
	for message, err := range response.JSONMessages(ctx) {
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if message.Error != nil {
			return message.Error
		}
		stall.Reset(pullStallTimeout)
		progress.update(message)
		if time.Since(began) >= due && len(progress) > 0 {
			p.logLine(fmt.Sprintf("  %s: %s", name, progress))
			due = time.Since(began) * 3 / 2
		}
	}
	return context.Cause(ctx)
}
