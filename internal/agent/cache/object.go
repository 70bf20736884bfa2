package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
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

// versionOnDisk returns the version of an archive in the cache folder. Two saves can have the same size and time,
// so the ID also has the archive's last bytes, where its checksum or its random comment is.
func versionOnDisk(file *os.File) (version, error) {
	info, err := file.Stat()
	if err != nil {
		return version{}, err
	}
	const tailSize = 32
	tail, err := io.ReadAll(io.NewSectionReader(file, max(info.Size()-tailSize, 0), tailSize))
	return version{ID: fmt.Sprintf("%d-%d-%x", info.Size(), info.ModTime().UnixNano(), tail), Size: info.Size(), Written: info.ModTime()}, err
}

// openedObject is a base or a delta that may still be on its way.
type openedObject struct {
	version
	// content is nil if the object is known to be unchanged, and the host has not kept its archive.
	content *spool.File
	// downloaded is the zero value unless the archive comes from the bucket.
	downloaded tempFile
	close      func()
}

// objectOf returns a key's base or delta.
func objectOf(base job.CacheObject, of part) job.CacheObject {
	if of == deltaPart {
		return *base.Delta
	}
	return base
}

// open begins to read a part of a key. It downloads nothing if that is still the version that the host has kept, or else the known one.
func (c *Caches) open(ctx context.Context, base job.CacheObject, of part, known version) (*openedObject, error) {
	if base.File != "" {
		return openOnDisk(objectOf(base, of).File)
	}
	kept := &openedObject{version: known, close: func() {}}
	if file, held := c.archives.openArchive(base.Location(), of); file != nil {
		kept = &openedObject{version: held, content: spool.Finished(file, held.Size), close: func() { _ = file.Close() }}
	}
	opened, err := c.openAnew(ctx, objectOf(base, of), store.DownloadOptions{KnownTag: kept.ID})
	if errors.Is(err, store.ErrNotModified) {
		return kept, nil
	}
	kept.close()
	return opened, err
}

// openAnew begins to read an object from where it is stored.
func (c *Caches) openAnew(ctx context.Context, object job.CacheObject, options store.DownloadOptions) (*openedObject, error) {
	if object.File != "" {
		return openOnDisk(object.File)
	}
	file, err := c.newFile()
	if err != nil {
		return nil, err
	}
	started, found, err := c.bucket.Download(ctx, object, options, file.File)
	if err != nil {
		c.archives.discard(file)
		return nil, err
	}
	opened := &openedObject{version: version{ID: found.ETag, Written: found.Modified}, content: started.File, downloaded: file}
	opened.close = func() {
		started.Stop()
		c.archives.discard(file)
	}
	if opened.Size, err = started.Size(); err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

// newFile returns a file for an archive, where the host can keep it if there is such a place.
func (c *Caches) newFile() (tempFile, error) {
	if file, ok := c.archives.newFile(); ok {
		return file, nil
	}
	file, err := c.scratch.newFile()
	return tempFile{File: file}, err
}

func openOnDisk(name string) (*openedObject, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	found, err := versionOnDisk(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &openedObject{version: found, content: spool.Finished(file, found.Size), close: func() { _ = file.Close() }}, nil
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
func (c *Caches) keepDownload(base job.CacheObject, of part, object *openedObject) {
	if object.downloaded.File == nil {
		return
	}
	if _, err := object.content.AwaitAll(); err == nil {
		c.archives.keep(base.Location(), of, object.version, object.downloaded)
	}
}

// isStill reports whether an object is known to have that version now.
func (c *Caches) isStill(ctx context.Context, object job.CacheObject, known version) bool {
	if object.File != "" {
		opened, err := openOnDisk(object.File)
		if err != nil {
			return false
		}
		defer opened.close()
		return opened.ID == known.ID
	}
	tag, err := c.bucket.ETag(ctx, object)
	return err == nil && tag == known.ID
}

// A packFunc writes an archive.
type packFunc func(ctx context.Context, w io.Writer) error

// write replaces a part of a key with the archive that pack writes, or else leaves it as it is.
func (c *Caches) write(ctx context.Context, base job.CacheObject, of part, pack packFunc) (version, error) {
	object := objectOf(base, of)
	if object.File != "" {
		return writeToDisk(ctx, object.File, pack)
	}
	file, err := c.newFile()
	if err != nil {
		return version{}, err
	}
	defer c.archives.discard(file)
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
	c.archives.keep(base.Location(), of, written, file)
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
	written, err := openOnDisk(file.Name()) // a network file system sets the time only once the file is closed
	if err != nil {
		return version{}, err
	}
	written.close()
	return written.version, os.Rename(file.Name(), name)
}
