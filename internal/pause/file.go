package pause

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/berth-ci/berth/internal/textfile"
)

// FileName is that of the file beside a config.
const FileName = "berth-pauses.json"

// maxFileSize is room for a pause of each of an entry's 1,000 cells, with the longest texts.
const maxFileSize = 8 << 20

// fileContents is a stored format, so fields are only ever added.
type fileContents struct {
	Pauses List `json:"pauses"`
}

// Encode returns the contents of a file with those pauses.
func Encode(pauses List) ([]byte, error) {
	data, err := json.MarshalIndent(fileContents{pauses}, "", "  ")
	return append(data, '\n'), err
}

// Decode returns the pauses in a file's contents. An empty file has none.
func Decode(data []byte) (List, error) {
	data = bytes.TrimSpace(textfile.Decode(data))
	if len(data) == 0 {
		return nil, nil
	}
	var contents fileContents
	if err := json.Unmarshal(data, &contents); err != nil {
		return nil, err
	}
	for i, each := range contents.Pauses {
		if each.Runner == "" {
			return nil, fmt.Errorf("pause %d names no runner", i+1)
		}
	}
	return contents.Pauses, nil
}

// File is the path of the file that holds the pauses of all configs in one folder. It exists only while there is a pause.
type File string

// FileBeside returns the file for a config.
func FileBeside(configPath string) File {
	return File(filepath.Join(filepath.Dir(configPath), FileName))
}

func (f File) String() string { return string(f) }

// List returns the stored pauses.
func (f File) List(context.Context) (List, error) {
	data, err := f.read()
	if err != nil {
		return nil, err
	}
	return f.decode(data)
}

// read returns the file's contents, which are empty if there is no file.
func (f File) read() ([]byte, error) {
	file, err := os.Open(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is over %d MiB; delete it to resume everything", f, maxFileSize>>20)
	}
	return data, nil
}

func (f File) decode(data []byte) (List, error) {
	pauses, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged; correct it, or delete it to resume everything: %w", f, err)
	}
	return pauses, nil
}

// Put stores a pause, in place of any other of its target.
func (f File) Put(ctx context.Context, p Pause) error {
	return f.edit(ctx, func(pauses List) List { return append(pauses.Without(p.Target), p) })
}

// Delete removes the target's pause, if it has one.
func (f File) Delete(ctx context.Context, target Target) error {
	return f.edit(ctx, func(pauses List) List { return pauses.Without(target) })
}

// edit changes the list. Edits by other processes wait their turn.
func (f File) edit(ctx context.Context, change func(List) List) error {
	return textfile.EditInTurn(string(f), func() error {
		pauses, err := f.List(ctx)
		if err != nil {
			return err
		}
		if err := f.save(change(pauses)); err != nil {
			return fmt.Errorf("saving %s: %w", f, err)
		}
		return nil
	})
}

// save replaces the file in one step. Everyone may read it, since root may pause a manager that runs as another user.
func (f File) save(pauses List) error {
	if len(pauses) == 0 {
		if err := os.Remove(string(f)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	data, err := Encode(pauses)
	if err != nil {
		return err
	}
	return textfile.Replace(string(f), data, func(file *os.File) error { return file.Chmod(0o644) })
}
