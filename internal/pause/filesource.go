package pause

import "bytes"

// FileSource gives a manager the pauses of a file. It is for one goroutine at a time.
type FileSource struct {
	File   File
	Active *Active

	// applied is the file's contents when Active last got its pauses.
	applied []byte
}

// Reload passes the file's pauses on if it has changed. After an error, the earlier ones stay.
func (s *FileSource) Reload() error {
	data, err := s.File.read()
	if err != nil || bytes.Equal(data, s.applied) {
		return err
	}
	pauses, err := s.File.decode(data)
	if err != nil {
		return err
	}
	s.Active.Set(FromFile, pauses)
	s.applied = data
	return nil
}
