package config

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// DisableRotationFlag is the feature flag that keeps a manager from rotating an entry's token.
const DisableRotationFlag = "FF_DISABLE_AUTOMATIC_TOKEN_ROTATION"

// IsCreatedInGitLab reports whether a token is that of a runner made in GitLab, which outlives its managers.
func IsCreatedInGitLab(token string) bool { return strings.HasPrefix(token, "glrt-") }

// IssuedToken is a runner token with its lifetime. Its JSON is stored beside a config, so the names must stay.
type IssuedToken struct {
	Token      string    `json:"token"`
	ObtainedAt time.Time `json:"token_obtained_at"`
	// ExpiresAt is zero for a token that never expires.
	ExpiresAt time.Time `json:"token_expires_at"`
}

// RotateAt returns when the token is due for rotation: after three quarters of its lifetime, or long ago if that is not known.
// It is zero for a token that never expires.
func (r *Runner) RotateAt() time.Time {
	lifetime := r.TokenExpiresAt.Sub(r.TokenObtainedAt)
	switch {
	case r.TokenExpiresAt.IsZero():
		return time.Time{}
	case lifetime <= 0: // this machine's clock is far ahead of GitLab's, and each new token would be due at once
		return r.TokenObtainedAt.Add(time.Hour)
	}
	return r.TokenExpiresAt.Add(-lifetime / 4)
}

// CheckRotation returns why a manager must not rotate the entry's token by itself, or nil.
// GitLab drops the old token at once, so the new one has to reach everything that uses it, and outlive this process.
func (f *File) CheckRotation(entry Entry) error {
	disabled, isSet := entry.FeatureFlags[DisableRotationFlag]
	if disabled {
		return errors.New(DisableRotationFlag + " is on")
	}
	if err := f.CheckTokenEditable(entry); err != nil {
		return err
	}
	if !isSet && RunsInPod() {
		return errors.New("a config in a pod is usually a copy that ends with the pod (set " + DisableRotationFlag + " = false if this one lasts)")
	}
	return nil
}

// CheckRotations is CheckRotation for each entry of a file that has been read. It returns nil if they cannot be told apart.
func CheckRotations(path string, data []byte) (obstacles []error) {
	if file, err := newFile(path, data); err == nil {
		for _, entry := range file.Entries {
			obstacles = append(obstacles, file.CheckRotation(entry))
		}
	}
	return obstacles
}

// CheckTokenEditable returns why a new token for the entry could not be saved in the file, or nil.
func (f *File) CheckTokenEditable(entry Entry) error {
	token := entry.node.child("token")
	if token == nil || token.file != f.Path || strings.Contains(token.text, "$") {
		return errors.New("the token comes from a variable")
	}
	if _, ok := f.doc.statements[token]; !ok {
		return errors.New("the entry is in an inline list, and not under a [[runners]] header")
	}
	for _, key := range []string{"token_obtained_at", "token_expires_at"} {
		value := entry.node.child(key)
		if _, ok := f.doc.statements[value]; value != nil && !ok {
			return errors.New(key + " is a table, and must be a date and time")
		}
	}
	return CheckWritable(f.Path)
}

// CheckWritable returns why this process must not edit the config, or nil. It does not open the file, which may be a pipe.
func CheckWritable(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("the config is not a regular file")
	case info.Mode().Perm()&0o222 == 0 || unix.Access(path, unix.W_OK) != nil: // root too respects a mode such as 0400
		return errors.New("the config is read-only")
	case unix.Access(filepath.Dir(path), unix.W_OK) != nil:
		return errors.New("the config's folder is read-only")
	}
	return nil
}

// SetToken gives the issued token and its times to each entry that has the old one.
func (f *File) SetToken(old string, issued IssuedToken) error {
	for i, entry := range f.Entries {
		if entry.Token != old {
			continue
		}
		for _, setting := range []struct{ key, value string }{
			{"token", quote(issued.Token)},
			{"token_expires_at", issued.ExpiresAt.UTC().Format(time.RFC3339)},
			{"token_obtained_at", issued.ObtainedAt.UTC().Format(time.RFC3339)},
		} {
			if err := f.setBesideToken(f.Entries[i].node, setting.key, setting.value); err != nil {
				return err
			}
		}
	}
	return nil
}

// setBesideToken gives a key of an entry a value, which is TOML: in place, or else on a new line after the token's.
func (f *File) setBesideToken(entry *node, key, value string) error {
	text := f.doc.text
	assignment := key + " = " + value
	if old, ok := f.doc.statements[entry.child(key)]; ok {
		return f.replace(splice(text, old.span, assignment))
	}
	token, ok := f.doc.statements[entry.child("token")]
	if !ok {
		return fmt.Errorf("%s:%d: the entry has no line with its token", f.Path, entry.line)
	}
	line := string(text[token.lines.start:token.start]) + assignment + "\n" // with the token's indentation
	if !bytes.HasSuffix(text[:token.lines.end], []byte("\n")) {
		line = "\n" + line
	}
	return f.replace(splice(text, span{token.lines.end, token.lines.end}, f.withOwnLineBreaks(line)))
}
