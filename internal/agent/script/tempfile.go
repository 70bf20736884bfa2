package script

import "os"

// createWith creates a temporary file with that content, and leaves it open at its start.
func createWith(dir, pattern, content string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil { // an earlier script may have removed it
		return nil, err
	}
	created, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return nil, err
	}
	if _, err := created.WriteAt([]byte(content), 0); err != nil {
		closeAndRemove(created)
		return nil, err
	}
	return created, nil
}

func closeAndRemove(open *os.File) {
	_ = os.Remove(open.Name())
	_ = open.Close()
}
