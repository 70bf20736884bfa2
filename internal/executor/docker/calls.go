package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"
)

const (
	// readTimeout bounds a call that only reads.
	readTimeout = 15 * time.Second
	// writeTimeout bounds a call that creates or removes something, which a busy daemon can be slow at.
	writeTimeout = 2 * time.Minute
)

// writeContext returns the context for a call that changes something. It outlasts ctx: a daemon finishes what it has begun
// even if its caller disconnects, and then nobody would know the result.
func (d *daemon) writeContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return d.callContext(context.WithoutCancel(ctx), writeTimeout)
}

// callContext returns the context for one call. It ends with ctx, after the limit, or at abortCalls.
func (d *daemon) callContext(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	d.mu.Lock()
	defer d.mu.Unlock()
	detach := context.AfterFunc(d.calls, cancel)
	return ctx, func() {
		detach()
		cancel()
	}
}

// abortCalls ends the calls that are under way, which would otherwise wait long for a peer that has vanished.
func (d *daemon) abortCalls() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.cancelCalls()
	d.calls, d.cancelCalls = context.WithCancel(context.Background())
	_ = d.Close() // which drops only the idle connections
}

func (d *daemon) create(ctx context.Context, spec client.ContainerCreateOptions) (id string, err error) {
	ctx, cancel := d.writeContext(ctx)
	defer cancel()
	created, err := d.ContainerCreate(ctx, spec)
	return created.ID, err
}

// start starts a container. If a job's network exists twice, which the daemon refuses to choose from, it first removes one.
func (d *daemon) start(ctx context.Context, name string) error {
	ctx, cancel := d.writeContext(ctx)
	defer cancel()
	_, err := d.ContainerStart(ctx, name, client.ContainerStartOptions{})
	network := ambiguousNetwork(err)
	if network == "" {
		return err
	}
	if _, err := d.keepOneNetwork(ctx, network); err != nil {
		return err
	}
	_, err = d.ContainerStart(ctx, name, client.ContainerStartOptions{})
	return err
}

// runAttached creates and starts a container, and returns a connection to its input and output.
func (d *daemon) runAttached(ctx context.Context, spec client.ContainerCreateOptions) (client.ContainerAttachResult, error) {
	// These calls may end with ctx: unlike a job's containers, this one is cleaned up even if nobody learns that it was made.
	callCtx, cancel := d.callContext(ctx, writeTimeout)
	defer cancel()
	created, err := d.ContainerCreate(callCtx, spec)
	if err != nil {
		if isNameConflict(err) { // a broken connection or a restart has left one, which would block the next try too
			_ = d.remove(ctx, spec.Name)
		}
		return client.ContainerAttachResult{}, err
	}
	conn, err := d.attachAndStart(callCtx, created.ID)
	if err != nil {
		_ = d.remove(ctx, spec.Name)
	}
	return conn, err
}

func (d *daemon) attachAndStart(ctx context.Context, id string) (client.ContainerAttachResult, error) {
	conn, err := d.ContainerAttach(ctx, id, client.ContainerAttachOptions{Stream: true, Stdin: true, Stdout: true, Stderr: true})
	if err != nil {
		return client.ContainerAttachResult{}, err
	}
	if _, err := d.ContainerStart(ctx, id, client.ContainerStartOptions{}); err != nil {
		conn.Close()
		return client.ContainerAttachResult{}, err
	}
	return conn, nil
}

func (d *daemon) inspect(ctx context.Context, name string) (container.InspectResponse, error) {
	return d.inspectWithin(ctx, name, readTimeout)
}

// inspectDuringLaunch waits as long as a write may take, since the daemon answers only when a start of that container, or a copy into it, has ended.
func (d *daemon) inspectDuringLaunch(ctx context.Context, name string) (container.InspectResponse, error) {
	return d.inspectWithin(ctx, name, writeTimeout)
}

func (d *daemon) inspectWithin(ctx context.Context, name string, limit time.Duration) (container.InspectResponse, error) {
	ctx, cancel := d.callContext(ctx, limit)
	defer cancel()
	found, err := d.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	return found.Container, err
}

// list returns the containers that have all of those labels, each given as "key=value".
func (d *daemon) list(ctx context.Context, labels ...string) ([]container.Summary, error) {
	ctx, cancel := d.callContext(ctx, readTimeout)
	defer cancel()
	found, err := d.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", labels...)})
	return found.Items, err
}

// remove deletes a container and its anonymous volumes, even if it runs. It is no error if the container has gone.
func (d *daemon) remove(ctx context.Context, name string) error {
	ctx, cancel := d.writeContext(ctx)
	defer cancel()
	if d.podman { // which would first give the container ten seconds to stop
		_, _ = d.ContainerKill(ctx, name, client.ContainerKillOptions{})
	}
	_, err := d.ContainerRemove(ctx, name, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	return ignoreNotFound(err)
}

// writeFiles writes files, by their names below dir, into a container that need not run. Only root can read them.
func (d *daemon) writeFiles(ctx context.Context, name, dir string, files map[string][]byte) error {
	var tarball bytes.Buffer
	archive := tar.NewWriter(&tarball)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: path.Clean("./" + file), Mode: 0o600, Size: int64(len(files[file])), ModTime: time.Now()}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, _ = archive.Write(files[file]) // Close reports it
	}
	if err := archive.Close(); err != nil {
		return err
	}
	ctx, cancel := d.writeContext(ctx)
	defer cancel()
	_, err := d.CopyToContainer(ctx, name, client.CopyToContainerOptions{DestinationPath: dir, Content: &tarball})
	return err
}

// readFile returns at most limit bytes of a container's file. The job may have made it of any size or type.
func (d *daemon) readFile(ctx context.Context, name, file string, limit int64) ([]byte, error) {
	ctx, cancel := d.callContext(ctx, writeTimeout)
	defer cancel()
	copied, err := d.CopyFromContainer(ctx, name, client.CopyFromContainerOptions{SourcePath: file})
	if err != nil {
		return nil, err
	}
	defer copied.Content.Close()
	archive := tar.NewReader(copied.Content)
	if _, err := archive.Next(); err != nil && !errors.Is(err, tar.ErrInsecurePath) {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(archive, limit))
}

// volumes lists the volumes that have all of the labels. It filters them again, since Podman 4 lists those that have any.
func (d *daemon) volumes(ctx context.Context, labels ...string) ([]volume.Volume, error) {
	ctx, cancel := d.callContext(ctx, readTimeout)
	defer cancel()
	found, err := d.VolumeList(ctx, client.VolumeListOptions{Filters: client.Filters{}.Add("label", labels...)})
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		found.Items = slices.DeleteFunc(found.Items, func(each volume.Volume) bool { return each.Labels[key] != value })
	}
	return found.Items, err
}

// removeVolume deletes a volume. It leaves one that is in use, which goes with its container.
func (d *daemon) removeVolume(ctx context.Context, name string) error {
	ctx, cancel := d.writeContext(ctx)
	defer cancel()
	_, err := d.VolumeRemove(ctx, name, client.VolumeRemoveOptions{})
	if errdefs.IsConflict(err) {
		return nil
	}
	return ignoreNotFound(err)
}

// lastLines returns the end of a container's log, in whole lines: one that was cut may hold part of a secret, which could not be masked.
func (d *daemon) lastLines(ctx context.Context, id string, count int, timestamps bool) []byte {
	const maxRead = 4 << 20
	ctx, cancel := d.callContext(ctx, readTimeout)
	defer cancel()
	options := client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: strconv.Itoa(count), Timestamps: timestamps}
	stream, err := d.ContainerLogs(ctx, id, options)
	if err != nil {
		return nil // the daemon's log driver may keep none
	}
	defer stream.Close()
	var text bytes.Buffer
	limited := &io.LimitedReader{R: stream, N: maxRead}
	_, err = stdcopy.StdCopy(&text, &text, limited)
	if err != nil || limited.N == 0 {
		text.Truncate(bytes.LastIndexByte(text.Bytes(), '\n') + 1)
	}
	return text.Bytes()
}
