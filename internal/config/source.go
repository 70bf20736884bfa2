package config

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
)

// Parser is Parse, or a function that checks more.
type Parser func(path string, data []byte) (*Config, Findings, error)

// Source is a config file that may change. It goes by content, since a mounted ConfigMap changes by way of a link.
type Source struct {
	path  string
	parse Parser
	// loaded is what the last Load read, and seen what the last look did. Both are nil for a file that could not be read.
	loaded, seen []byte
	// pipeConsumed is true once a pipe, such as --config <(...), has been read. Another read would find it empty, or hang.
	pipeConsumed bool
}

// NewSource reads nothing yet.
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

// Text is what the last Load read.
func (s *Source) Text() []byte { return s.loaded }

// Checksum is that of what the last Load read.
func (s *Source) Checksum() string { return Checksum(s.loaded) }

// Checksum tells one config file from another, and gives none of it away.
func Checksum(data []byte) string { return fmt.Sprintf("%.10x", sha256.Sum256(data)) }

// Changed reports whether the file differs from the last Load, and has been the same for two looks.
// Half of a file that is being written can be a valid config.
func (s *Source) Changed() bool {
	if s.pipeConsumed {
		return false
	}
	data, _ := Read(s.path)
	steady := bytes.Equal(data, s.seen)
	s.seen = data
	return steady && !bytes.Equal(data, s.loaded)
}
