package uplink

import (
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/gitlab"
)

// spool holds the whole log in an unlinked file.
type spool struct {
	file *os.File

	mu       sync.Mutex
	size     int64
	checksum uint32
}

func newSpool(dir string) (*spool, error) {
	file, err := os.CreateTemp(dir, "log")
	if err != nil {
		return nil, fmt.Errorf("making a file for the job's log: %w", err)
	}
	return &spool{file: file}, os.Remove(file.Name())
}

// append adds all of p or none of it, and returns the new size.
func (s *spool) append(p []byte) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.file.WriteAt(p, s.size); err != nil {
		return s.size, err
	}
	s.size += int64(len(p))
	s.checksum = crc32.Update(s.checksum, crc32.IEEETable, p)
	return s.size, nil
}

// replaceStart replaces the first bytes, that many, with others.
func (s *spool) replaceStart(count int64, start []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest, err := s.read(count, s.size)
	if err != nil {
		return err
	}
	whole := slices.Concat(start, rest)
	s.size = int64(len(whole))
	s.checksum = crc32.ChecksumIEEE(whole)
	_, err = s.file.WriteAt(whole, 0)
	return err
}

func (s *spool) length() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

func (s *spool) read(from, to int64) ([]byte, error) {
	chunk := make([]byte, to-from)
	_, err := s.file.ReadAt(chunk, from)
	return chunk, err
}

// beginsLine reports whether a line begins at the offset.
func (s *spool) beginsLine(offset int64) bool {
	if offset == 0 {
		return true
	}
	before, err := s.read(offset-1, offset)
	return err == nil && before[0] == '\n'
}

// output returns the log's checksum and size, for the final update.
func (s *spool) output() gitlab.Output {
	s.mu.Lock()
	defer s.mu.Unlock()
	return gitlab.Output{Checksum: fmt.Sprintf("crc32:%08x", s.checksum), Bytesize: s.size}
}

func (s *spool) close() { _ = s.file.Close() }
