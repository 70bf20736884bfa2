package kubeapi

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/berth-ci/berth/internal/jobexec"
)

// FeatureWebTerminal is GitLab's web terminal. Its key is in the config's top level.
var FeatureWebTerminal = &Feature{Name: "The web terminal", Key: "session_server", Without: "jobs have no web terminal"}

var (
	execWebSocket = Call{"get", "", "pods/exec", FeatureWebTerminal, "when a user opens a job's terminal"}
	execSPDY      = Call{"create", "", "pods/exec", FeatureWebTerminal, "instead, if the API server or a proxy refuses the WebSocket"}
)

// Exec runs a command in a container. If ctx ends it disconnects, which need not end the command.
func (c *Client) Exec(ctx context.Context, pod, container string, command jobexec.Command) (int, error) {
	r := Request{Call: execWebSocket, Name: pod}
	prepared, err := c.buildRequest(ctx, r)
	if err != nil {
		return 0, err
	}
	prepared.VersionedParams(&corev1.PodExecOptions{
		Container: container,
		Command:   command.Argv,
		Stdin:     command.Stdin != nil,
		Stdout:    true,
		Stderr:    !command.TTY,
		TTY:       command.TTY,
	}, runtime.NewParameterCodec(scheme()))
	stream, err := c.newExecStream(prepared.URL())
	if err != nil {
		return 0, err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	options := remotecommand.StreamOptions{Stdin: command.Stdin, Stdout: command.Stdout, Tty: command.TTY}
	if command.TTY {
		options.TerminalSizeQueue = sizeQueue(func() (jobexec.Size, bool) { return command.NextSize(ctx) })
	} else {
		options.Stderr = command.Stderr
	}
	err = stream.StreamWithContext(ctx, options)
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
		return exit.Code, c.recordResult(r, http.StatusSwitchingProtocols, nil)
	}
	if err != nil {
		return 0, c.recordResult(r, 0, err)
	}
	return 0, c.recordResult(r, http.StatusSwitchingProtocols, nil)
}

// newExecStream tries a WebSocket and then SPDY, as kubectl does. API servers before 1.30 need the second.
func (c *Client) newExecStream(address *url.URL) (remotecommand.Executor, error) {
	webSocket, err := remotecommand.NewWebSocketExecutor(c.config, methods[execWebSocket.Verb], address.String())
	if err != nil {
		return nil, err
	}
	spdy, err := remotecommand.NewSPDYExecutor(c.config, methods[execSPDY.Verb], address)
	if err != nil {
		return nil, err
	}
	return remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
}

// sizeQueue implements remotecommand.TerminalSizeQueue.
type sizeQueue func() (jobexec.Size, bool)

func (next sizeQueue) Next() *remotecommand.TerminalSize {
	size, ok := next()
	if !ok {
		return nil
	}
	return &remotecommand.TerminalSize{Width: size.Columns, Height: size.Rows}
}
