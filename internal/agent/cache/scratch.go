package cache

import (
	"crypto/rand"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/berth-ci/berth/internal/agent/archive"
)

const scratchPrefix = "scratch-"

// scratch makes a job's temporary files and staging folders, in the work folder. It is safe for concurrent use.
type scratch struct {
	openWork func() (*os.Root, error)
	// dir is this job's own folder, which is made when it is first needed.
	dir      string
	isUsed   atomic.Bool
	removals sync.WaitGroup
}

func newScratch(openWork func() (*os.Root, error)) *scratch {
	return &scratch{openWork: openWork, dir: scratchPrefix + rand.Text()}
}

// begin removes what earlier jobs have left, in the background. Only its first call counts.
func (s *scratch) begin() {
	if !s.isUsed.Swap(true) {
		s.removals.Go(s.removeOthers)
	}
}

// create calls makeEntry with the work folder and an unused name in it, and returns that name.
func (s *scratch) create(makeEntry func(work *os.Root, name string) error) (string, error) {
	work, err := s.openWork()
	if err != nil {
		return "", err
	}
	defer work.Close()
	s.begin()
	if err := work.MkdirAll(s.dir, 0o777); err != nil { // the script may have removed it
		return "", err
	}
	name := path.Join(s.dir, rand.Text())
	return name, makeEntry(work, name)
}

// newFile returns a file that has no name.
func (s *scratch) newFile() (file *os.File, err error) {
	_, err = s.create(func(work *os.Root, name string) (err error) {
		if file, err = work.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
		return work.Remove(name)
	})
	return file, err
}

// A stagingFolder is an open folder, with its name in the work folder.
type stagingFolder struct {
	*os.Root
	name string
}

func (s *scratch) newFolder() (_ *stagingFolder, err error) {
	var folder stagingFolder
	folder.name, err = s.create(func(work *os.Root, name string) (err error) {
		if err := work.Mkdir(name, 0o777); err != nil {
			return err
		}
		folder.Root, err = work.OpenRoot(name + "/.")
		return err
	})
	if err != nil {
		return nil, err
	}
	return &folder, nil
}

// discardFolder closes a folder, and removes it in the background.
func (s *scratch) discardFolder(folder *stagingFolder) {
	_ = folder.Close()
	s.removals.Go(func() { s.remove(folder.name) })
}

// remove does what it can. The next job tries again.
func (s *scratch) remove(name string) {
	if work, err := s.openWork(); err == nil {
		defer work.Close()
		_ = archive.RemoveTree(work, name)
	}
}

// removeOthers removes the scratch folders of earlier jobs, which were killed.
func (s *scratch) removeOthers() {
	work, err := s.openWork()
	if err != nil {
		return
	}
	defer work.Close()
	for _, entry := range list(work, ".") {
		if strings.HasPrefix(entry.Name(), scratchPrefix) && entry.Name() != s.dir {
			_ = archive.RemoveTree(work, entry.Name())
		}
	}
}

func (s *scratch) close() {
	s.removals.Wait()
	if s.isUsed.Load() {
		s.remove(s.dir)
	}
}
