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
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/backoff"
)

// askTimeout bounds a question, and actTimeout what makes or removes something: a busy daemon can be slow at that.
const askTimeout, actTimeout = 15 * time.Second, 2 * time.Minute

// acting outlasts ctx. A daemon finishes what it has begun even if its caller hangs up, and then nobody would know of the result.
func acting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), actTimeout)
}

func (d *daemon) create(ctx context.Context, spec client.ContainerCreateOptions) (id string, err error) {
	ctx, cancel := acting(ctx)
	defer cancel()
	created, err := d.ContainerCreate(ctx, spec)
	return created.ID, err
}

func (d *daemon) start(ctx context.Context, name string) error {
	ctx, cancel := acting(ctx)
	defer cancel()
	_, err := d.ContainerStart(ctx, name, client.ContainerStartOptions{})
	return err
}

func (d *daemon) inspect(ctx context.Context, name string) (container.InspectResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	found, err := d.ContainerInspect(ctx, name, client.ContainerInspectOptions{})
	return found.Container, err
}

// list returns the containers that have all of those labels, each given as "key=value".
func (d *daemon) list(ctx context.Context, labels ...string) ([]container.Summary, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	found, err := d.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: client.Filters{}.Add("label", labels...)})
	return found.Items, err
}

// remove also takes the volumes that have no name. It is no error if the container has gone.
func (d *daemon) remove(ctx context.Context, name string) error {
	ctx, cancel := acting(ctx)
	defer cancel()
	_, err := d.ContainerRemove(ctx, name, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	return unlessGone(err)
}

func unlessGone(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// awaitExit returns false if ctx ends first. It waits through a restart of the daemon.
func (d *daemon) awaitExit(ctx context.Context, id string) bool {
	for pace := (backoff.Backoff{}); ; {
		waiting := d.ContainerWait(ctx, id, client.ContainerWaitOptions{Condition: container.WaitConditionNotRunning})
		select {
		case <-waiting.Result:
			return true
		case err := <-waiting.Error:
			if errdefs.IsNotFound(err) {
				return true
			}
		}
		if !backoff.Sleep(ctx, pace.Next(nil)) {
			return false
		}
	}
}

// put writes files, by their names below dir, into a container that need not run. Only root can read them.
func (d *daemon) put(ctx context.Context, name, dir string, files map[string][]byte) error {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: path.Clean("./" + file), Mode: 0o600, Size: int64(len(files[file])), ModTime: time.Now()}); err != nil {
			return err
		}
		_, _ = archive.Write(files[file]) // Close reports it
	}
	if err := archive.Close(); err != nil {
		return err
	}
	ctx, cancel := acting(ctx)
	defer cancel()
	_, err := d.CopyToContainer(ctx, name, client.CopyToContainerOptions{DestinationPath: dir, Content: &packed})
	return err
}

// get reads the start of a container's file. The job may have made it anything.
func (d *daemon) get(ctx context.Context, name, file string, limit int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, actTimeout)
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

func (d *daemon) removeNetwork(ctx context.Context, name string) error {
	ctx, cancel := acting(ctx)
	defer cancel()
	_, err := d.NetworkRemove(ctx, name, client.NetworkRemoveOptions{})
	return unlessGone(err)
}

func (d *daemon) volumes(ctx context.Context, labels ...string) ([]volume.Volume, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	found, err := d.VolumeList(ctx, client.VolumeListOptions{Filters: client.Filters{}.Add("label", labels...)})
	return found.Items, err
}

// removeVolume leaves one that a container has, which then takes it along.
func (d *daemon) removeVolume(ctx context.Context, name string) error {
	ctx, cancel := acting(ctx)
	defer cancel()
	if _, err := d.VolumeRemove(ctx, name, client.VolumeRemoveOptions{}); !errdefs.IsConflict(err) {
		return unlessGone(err)
	}
	return nil
}

// lastLines returns whole lines only: one that was cut may hold part of a secret, which could then not be masked.
func (d *daemon) lastLines(ctx context.Context, id string, count int, timestamps bool) []byte {
	const maxRead = 4 << 20
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	stream, err := d.ContainerLogs(ctx, id, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true, Tail: strconv.Itoa(count), Timestamps: timestamps})
	if err != nil {
		return nil // the daemon's log driver may keep none
	}
	defer stream.Close()
	var text bytes.Buffer
	limited := &io.LimitedReader{R: stream, N: maxRead}
	if _, err := stdcopy.StdCopy(&text, &text, limited); err != nil || limited.N == 0 {
		text.Truncate(bytes.LastIndexByte(text.Bytes(), '\n') + 1)
	}
	return text.Bytes()
}
