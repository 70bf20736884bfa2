package config

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
)

// Parser is Parse, or a function that checks more.
type Parser func(path string, data []byte) (*Config, Findings, error)

// Source is a config file that may change. Changes are detected by content, since a mounted ConfigMap is updated by swapping a link.
type Source struct {
	path  string
	parse Parser
	// loaded is what the last Load read, and seen what the last Load or Changed did. Both are nil for a file that could not be read.
	loaded, seen []byte
	// pipeConsumed is true once a pipe, such as --config <(...), has been read. Another read would find it empty, or hang.
	pipeConsumed bool
}

// NewSource returns a Source for the file, without reading it.
func NewSource(path string, parse Parser) *Source { return &Source{path: path, parse: parse} }

// Load reads and parses the file, and remembers what it read.
func (s *Source) Load() (*Config, Findings, error) {
	if s.pipeConsumed {
		return nil, nil, fmt.Errorf("%s is a pipe, which can be read only once", s.path)
	}
	info, err := os.Stat(s.path)
	s.pipeConsumed = err == nil && info.Mode()&os.ModeNamedPipe != 0
	data, err := Read(s.path)
	s.loaded = data
	s.seen = data
	if err != nil {
		return nil, nil, err
	}
	return s.parse(s.path, data)
}

// Text returns what the last Load read.
func (s *Source) Text() []byte { return s.loaded }

// Checksum returns the checksum of what the last Load read.
func (s *Source) Checksum() string { return Checksum(s.loaded) }

// Checksum returns a short hash that identifies a config file, and reveals none of it.
func Checksum(data []byte) string { return fmt.Sprintf("%.10x", sha256.Sum256(data)) }

// Changed reports whether the file differs from the last Load, and was the same at the previous call.
// It waits for that, since half of a file that is being written can be a valid config.
func (s *Source) Changed() bool {
	if s.pipeConsumed {
		return false
	}
	data, _ := Read(s.path)
	steady := bytes.Equal(data, s.seen)
	s.seen = data
	return steady && !bytes.Equal(data, s.loaded)
}
