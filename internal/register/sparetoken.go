package register

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/config"
)

// A spare file lies beside the config, and holds a new token from GitLab's answer until the config does.
// It is named after a hash of the token that was replaced.
const (
	sparePrefix = ".runner_token_"
	spareSize   = 1 << 10
)

func sparePath(configPath, oldToken string) string {
	return filepath.Join(filepath.Dir(configPath), sparePrefix+config.Checksum([]byte(oldToken)))
}

// createSpare makes a blank spare file. Its space is taken now, so that a full disk stops a reset before GitLab is asked.
func createSpare(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := overwrite(file, bytes.Repeat([]byte(" "), spareSize)); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(path))
	}
	return file, nil
}

func writeSpare(file *os.File, issued config.IssuedToken) error {
	text, err := json.Marshal(issued)
	if err != nil {
		return err
	}
	return overwrite(file, text)
}

func overwrite(file *os.File, text []byte) error {
	if _, err := file.WriteAt(text, 0); err != nil {
		return err
	}
	return file.Sync()
}

// readSpare returns nil if there is no such file, or it holds no token.
func readSpare(path string) (*config.IssuedToken, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var issued config.IssuedToken
	if json.Unmarshal(text, &issued) != nil || issued.Token == "" {
		return nil, nil
	}
	return &issued, nil
}

// RecoverTokens saves in the config each new token that an interrupted reset left beside it.
func RecoverTokens(configPath string) error {
	folder := filepath.Dir(configPath)
	names, _ := os.ReadDir(folder) // one that cannot be listed has had no reset
	names = slices.DeleteFunc(names, func(name fs.DirEntry) bool { return !strings.HasPrefix(name.Name(), sparePrefix) })
	var failures []error
	for _, name := range names {
		failures = append(failures, recoverToken(configPath, filepath.Join(folder, name.Name())))
	}
	return errors.Join(failures...)
}

// recoverToken removes the spare file only once the config has its token.
func recoverToken(configPath, spare string) error {
	issued, err := readSpare(spare)
	if issued == nil {
		return err
	}
	isSaved := false
	err = config.CheckWritable(configPath)
	if err == nil {
		err = config.Edit(configPath, func(file *config.File) (err error) {
			if at := slices.IndexFunc(file.Entries, func(entry config.Entry) bool { return sparePath(configPath, entry.Token) == spare }); at >= 0 {
				err = file.SetToken(file.Entries[at].Token, *issued)
			}
			isSaved = slices.ContainsFunc(file.Entries, func(entry config.Entry) bool { return entry.Token == issued.Token })
			return err
		})
	}
	if err != nil {
		return &unsavedError{spare: spare, cause: err}
	}
	if isSaved {
		_ = os.Remove(spare) // the next start tries again
	}
	return nil
}
