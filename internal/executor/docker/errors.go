package docker

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/url"
	"regexp"
	"strings"
	"syscall"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/registry"
)

// This file classifies the errors of Docker and Podman, and has every decision that rests on a message's text.

// Each pattern has Docker's words first, and then Podman's.
var (
	outOfNetworks = regexp.MustCompile(`address pool|subnet pools`)
	badProcess    = regexp.MustCompile(`exec: "|unable to find user|command specified|` +
		`open executable|the path .+ (is not a regular file|is not executable)|no command or entrypoint`)
)

// podmanNameConflict matches Podman's refusal of a container's, network's or volume's name.
// Most releases send it as a server's error, and not as a conflict.
var podmanNameConflict = regexp.MustCompile(`name is already in use|(network|volume) already exists`)

// duplicateJobNetwork matches Docker's refusal of a name that two networks have. A network of the user's is never Berth's to remove.
var duplicateJobNetwork = regexp.MustCompile(`network (berth-\w+-\d+) is ambiguous`)

// ambiguousNetwork returns the name of the job's network if err says that there are several of it, or else "".
func ambiguousNetwork(err error) string {
	if err == nil {
		return ""
	}
	if match := duplicateJobNetwork.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return ""
}

// isConnectionError reports whether a call failed because of its connection. The request may have taken effect all the same.
func isConnectionError(err error) bool {
	_, requestFailed := errors.AsType[*url.Error](err)
	_, replyBroke := errors.AsType[*net.OpError](err)
	return requestFailed || replyBroke ||
		client.IsErrConnectionFailed(err) ||
		errors.Is(err, context.Canceled) ||
		errors.Is(err, io.ErrUnexpectedEOF)
}

// isBrokenConnection reports whether a call had its connection, and lost it.
func isBrokenConnection(err error) bool {
	return errors.Is(err, io.EOF) ||
		errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) ||
		errors.Is(err, syscall.EPIPE)
}

// ignoreNotFound returns err, or nil if it says that the object does not exist.
func ignoreNotFound(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// isNameConflict reports whether something could not be created because it exists.
func isNameConflict(err error) bool {
	return errdefs.IsConflict(err) || err != nil && podmanNameConflict.MatchString(err.Error())
}

// isSocketForbidden reports whether the manager's user may not open the daemon's socket.
// The client replaces that error with a sentence of its own, so errors.Is cannot find it.
func isSocketForbidden(err error) bool {
	return client.IsErrConnectionFailed(err) && strings.Contains(err.Error(), "permission denied")
}

// isOutOfNetworks reports whether the daemon has no subnet left for a new network.
func isOutOfNetworks(err error) bool {
	return err != nil && outOfNetworks.MatchString(err.Error())
}

// isAgentMissing reports whether a container did not start because its image lacks the agent.
func isAgentMissing(err error) bool {
	return strings.Contains(err.Error(), job.AgentProgram)
}

// wasSignalled reports whether an agent's failure says that it got a signal.
func wasSignalled(failure *job.Failure) bool {
	return failure.Message == job.ErrInterrupted.Error()
}

// classifyPullError says whether a pull of the image is worth another try.
func classifyPullError(err error, image string) registry.PullErrorClass {
	return registry.ClassifyPullError(err.Error(), image)
}

// startFailure turns the error of a container's creation or start into a *job.Failure, whose reason says whether the job
// or the runner is at fault. It returns nil and connection errors as they are.
func startFailure(what, image string, err error) error {
	if err == nil || isConnectionError(err) {
		return err
	}
	missing := job.MissingProgram(err.Error())
	switch {
	case missing == "sh":
		return job.Failf(gitlab.ConfigurationError, "the image %q has no `sh` on its PATH", image)
	case missing != "", badProcess.MatchString(err.Error()):
		return job.Failf(gitlab.ConfigurationError, "%s (%s) cannot start: %v", what, image, err)
	}
	return job.Failf(gitlab.SystemFailure, "%s (%s) cannot start: %v", what, image, err)
}

// unwrapJSON returns the message in a failed pull's error. Some releases of Podman send JSON without saying so,
// and the client then quotes it whole.
func unwrapJSON(err error) error {
	body := strings.TrimPrefix(err.Error(), "Error response from daemon: ")
	var reply jsonstream.Error
	if json.Unmarshal([]byte(body), &reply) != nil || reply.Message == "" {
		return err
	}
	return &reply
}
