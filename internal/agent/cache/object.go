package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/berth-ci/berth/internal/agent/spool"
	"github.com/berth-ci/berth/internal/agent/store"
	"github.com/berth-ci/berth/internal/job"
)

// A version is one content of an object.
type version struct {
	// ID is the ETag in a bucket. It is empty if there is none, and the object can then have no delta.
	ID   string
	Size int64
	// Written is zero if it is not known.
	Written time.Time
}

// versionOnDisk returns the version of an archive in the cache folder. Each save gives it a time of its own.
func versionOnDisk(info fs.FileInfo) version {
	return version{ID: fmt.Sprintf("%d-%d", info.Size(), info.ModTime().UnixNano()), Size: info.Size(), Written: info.ModTime()}
}

// openedObject is a base or a delta that may still be on its way.
type openedObject struct {
	version
	// content is nil if the host has not kept the archive of the version that it knows.
	content *spool.File
	// downloaded is the zero value unless the archive comes from the bucket.
	downloaded tempFile
	close      func()
}

// open begins to read an object. If it still is the known version, the archive is the one that the host keeps for location.
func (c *Caches) open(ctx context.Context, object job.CacheObject, location string, known version) (*openedObject, error) {
	if object.File != "" {
		return openOnDisk(object.File)
	}
	file, err := c.scratch.newFile()
	if err != nil {
		return nil, err
	}
	download, found, err := c.bucket.Download(ctx, object, known.ID, file.File)
	if err != nil {
		c.scratch.discardFile(file)
		if errors.Is(err, store.ErrNotModified) {
			return c.openKept(location, known), nil
		}
		return nil, err
	}
	opened := &openedObject{version: version{ID: found.ETag, Written: found.Modified}, content: download.File, downloaded: file}
	opened.close = func() {
		download.Stop()
		c.scratch.discardFile(file)
	}
	if opened.Size, err = download.Size(); err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

func (c *Caches) openKept(location string, known version) *openedObject {
	file, size, err := c.host.openArchive(location, known.ID)
	if err != nil {
		return &openedObject{version: known, close: func() {}}
	}
	known.Size = size
	return &openedObject{version: known, content: spool.Finished(file, size), close: func() { _ = file.Close() }}
}

func openOnDisk(name string) (*openedObject, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &openedObject{version: versionOnDisk(info), content: spool.Finished(file, info.Size()), close: func() { _ = file.Close() }}, nil
}

// read calls use with the archive. If the download has failed, that is the error, rather than the damage that it has caused.
func (o *openedObject) read(use func(archive io.ReaderAt, size int64) error) error {
	if o.content == nil {
		return errNotKept
	}
	err := use(o.content, o.Size)
	if _, downloadErr := o.content.Await(0); downloadErr != nil {
		return downloadErr
	}
	return err
}

// keepDownload lets the host keep an archive that has been downloaded and found whole.
func (c *Caches) keepDownload(location string, object *openedObject) {
	if object.downloaded.File == nil {
		return
	}
	if _, err := object.content.AwaitAll(); err == nil {
		c.host.keepArchive(location, object.version, object.downloaded)
	}
}

// isStill reports whether an object is known to have that version now.
func (c *Caches) isStill(ctx context.Context, object job.CacheObject, known version) bool {
	if object.File != "" {
		info, err := os.Stat(object.File)
		return err == nil && versionOnDisk(info).ID == known.ID
	}
	tag, err := c.bucket.ETag(ctx, object)
	return err == nil && tag == known.ID
}

// A packFunc writes an archive.
type packFunc func(ctx context.Context, w io.Writer) error

// write replaces an object with the archive that pack writes, or else leaves it as it is. The host keeps a copy for location.
func (c *Caches) write(ctx context.Context, object job.CacheObject, location string, pack packFunc) (version, error) {
	if object.File != "" {
		return writeToDisk(ctx, object.File, pack)
	}
	file, err := c.scratch.newFile()
	if err != nil {
		return version{}, err
	}
	defer c.scratch.discardFile(file)
	written := version{Written: time.Now()}
	written.Size, err = spool.Pipe(ctx, file.File, pack, func(ctx context.Context, content *spool.File) (err error) {
		if err := c.checkSize(content); err != nil {
			return err
		}
		written.ID, err = c.bucket.Upload(ctx, object, content)
		return err
	})
	if err != nil {
		return version{}, err
	}
	c.host.keepArchive(location, written, file)
	return written, nil
}

// checkSize waits for the whole archive if the runner limits its size, and fails if it is too large.
func (c *Caches) checkSize(content *spool.File) error {
	limit := c.plan.MaxCacheSize
	if limit <= 0 {
		return nil
	}
	size, err := content.AwaitAll()
	if err == nil && size > limit {
		return fmt.Errorf("it is %d bytes, and the runner's MaxUploadedArchiveSize is %d", size, limit)
	}
	return err
}

// writeToDisk writes an archive to the cache folder. It replaces the old one by a rename, since other jobs may be reading that.
func writeToDisk(ctx context.Context, name string, pack packFunc) (_ version, err error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return version{}, err
	}
	file, err := os.CreateTemp(filepath.Dir(name), ".unfinished")
	if err != nil {
		return version{}, err
	}
	defer func() {
		if err != nil {
			_ = os.Remove(file.Name())
		}
	}()
	err = pack(ctx, file)
	if err := errors.Join(err, file.Close()); err != nil {
		return version{}, err
	}
	_ = os.Chtimes(file.Name(), time.Time{}, time.Now()) // finer than the file system's own clock, if it is allowed
	info, err := os.Stat(file.Name())
	if err != nil {
		return version{}, err
	}
	return versionOnDisk(info), os.Rename(file.Name(), name)
}
