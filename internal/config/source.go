package config

import "bytes"

// Source is a config file that may change. It goes by content, since a mounted ConfigMap changes by way of a link.
type Source struct {
	path string
	// loaded is what the last Load read, and seen what the last look did. Both are nil for a file that could not be read.
	loaded, seen []byte
}

// NewSource reads nothing yet.
func NewSource(path string) *Source { return &Source{path: path} }

// Load is the package's Load, and remembers what it read.
func (s *Source) Load() (*Config, Findings, error) {
	data, err := Read(s.path)
	s.loaded, s.seen = data, data
	if err != nil {
		return nil, nil, err
	}
	return Parse(s.path, data)
}

// Changed reports whether the file differs from the last Load, and has been the same for two looks.
// Half of a file that is being written can be a valid config.
func (s *Source) Changed() bool {
	data, _ := Read(s.path)
	steady := bytes.Equal(data, s.seen)
	s.seen = data
	return steady && !bytes.Equal(data, s.loaded)
}
