package archive

import (
	"errors"
	"fmt"
	"io"
)

var (
	// ErrDamaged is the cause when Unpack cannot read an archive, rather than write its files. Another copy may be whole.
	ErrDamaged = errors.New("the archive is damaged")
	// ErrPartlyUnpacked is a further cause when a failed Unpack could not leave the project's files as they were.
	ErrPartlyUnpacked = errors.New("part of it stays in the project folder")
)

// markDamaged marks an error from reading an archive. It returns nil for nil.
func markDamaged(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrDamaged, err)
}

// An entryReader marks the errors from reading an entry's content.
type entryReader struct{ io.Reader }

func (r entryReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if err == io.EOF {
		return n, err
	}
	return n, markDamaged(err)
}
