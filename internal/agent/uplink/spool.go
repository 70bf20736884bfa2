package uplink

import (
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/berth-ci/berth/internal/gitlab"
)

// maxSpoolMemory bounds the part of a log that waits in memory for room on the disk. It is the default of output_limit.
const maxSpoolMemory = 4 << 20

// spool holds the whole log in an unlinked file. While the disk is full, the log's end is in memory, since that is where a job says why it fails.
type spool struct {
	file *os.File

	mu       sync.Mutex
	size     int64
	checksum uint32
	// unwritten is the end of the log, which the file lacks.
	unwritten []byte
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
	err := s.appendLocked(p, maxSpoolMemory)
	return s.size, err
}

// appendPastLimit adds a short notice, however much is in memory.
func (s *spool) appendPastLimit(notice []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.appendLocked(notice, math.MaxInt) // only the limit makes it fail
}

func (s *spool) appendLocked(p []byte, memoryLimit int) error {
	var err error
	if len(s.unwritten) > 0 {
		_, err = s.file.WriteAt(s.unwritten, s.size-int64(len(s.unwritten)))
	}
	if err == nil {
		s.unwritten = nil
		_, err = s.file.WriteAt(p, s.size)
	}
	if err != nil {
		if len(s.unwritten)+len(p) > memoryLimit {
			return err
		}
		s.unwritten = append(s.unwritten, p...)
	}
	s.size += int64(len(p))
	s.checksum = crc32.Update(s.checksum, crc32.IEEETable, p)
	return nil
}

// replaceStart replaces the first bytes, that many, with others.
func (s *spool) replaceStart(count int64, start []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest, err := s.readLocked(count, s.size)
	if err != nil {
		return err
	}
	s.size, s.checksum, s.unwritten = 0, 0, nil
	return s.appendLocked(slices.Concat(start, rest), math.MaxInt)
}

func (s *spool) length() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

func (s *spool) read(from, to int64) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.readLocked(from, to)
}

func (s *spool) readLocked(from, to int64) ([]byte, error) {
	chunk := make([]byte, to-from)
	written := s.size - int64(len(s.unwritten))
	inFile := max(min(to, written)-from, 0)
	_, err := s.file.ReadAt(chunk[:inFile], from)
	copy(chunk[inFile:], s.unwritten[max(from-written, 0):])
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
