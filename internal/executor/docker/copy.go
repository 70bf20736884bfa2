package docker

import (
	"archive/tar"
	"context"
	"errors"
	"io"

	"github.com/moby/moby/client"
)

// copyFrom returns a tar archive of a container's file, or of what that links to.
func (d *daemon) copyFrom(ctx context.Context, name, file string) (io.ReadCloser, error) {
	copied, err := d.CopyFromContainer(ctx, name, client.CopyFromContainerOptions{SourcePath: file})
	if err == nil && copied.Stat.LinkTarget != "" {
		_ = copied.Content.Close()
		copied, err = d.CopyFromContainer(ctx, name, client.CopyFromContainerOptions{SourcePath: copied.Stat.LinkTarget})
	}
	return copied.Content, err
}

// streamTo unpacks the tar archive that pack writes into a container's folder, without holding it in memory.
func (d *daemon) streamTo(ctx context.Context, name, dir string, pack func(io.Writer) error) error {
	tarball, pipeWriter := io.Pipe()
	defer tarball.Close()
	go func() { pipeWriter.CloseWithError(pack(pipeWriter)) }()
	_, err := d.CopyToContainer(ctx, name, client.CopyToContainerOptions{DestinationPath: dir, Content: tarball})
	return err
}

// packProgram writes a tar archive of one file that any user may run.
func packProgram(w io.Writer, name string, program io.Reader, size int64) error {
	archive := tar.NewWriter(w)
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(archive, program)
	return errors.Join(err, archive.Close())
}
