package archive

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
)

// A Fingerprint stands for a set of files by their names, sizes and times, in any order. It reads no content.
type Fingerprint [sha256.Size]byte

// add adds an entry. It leaves out what changes without the job's doing: a folder's time, a link's, and who else may write.
func (f *Fingerprint) add(e entry) {
	description := fmt.Appendf(nil, "%q %v %q", path.Clean(e.name), e.mode&(fs.ModeType|0o100), e.target)
	if e.mode.IsRegular() {
		description = fmt.Appendf(description, " %d %d", e.size, e.modified.UnixNano())
	}
	sum := sha256.Sum256(description)
	subtle.XORBytes(f[:], f[:], sum[:])
}

// FingerprintOf returns the fingerprint of the named files. It equals Unpack's if they are still just those that Unpack wrote.
func FingerprintOf(ctx context.Context, root *os.Root, names []string) (f Fingerprint, err error) {
	folder := newCursor(root)
	defer folder.close()
	for _, name := range names {
		dir, info, err := folder.locate(path.Clean(name))
		if err != nil || ctx.Err() != nil {
			return f, errors.Join(err, ctx.Err())
		}
		e := entry{name: name, mode: info.Mode(), modified: info.ModTime(), size: info.Size()}
		if e.mode&fs.ModeSymlink != 0 {
			if e.target, err = dir.Readlink(path.Base(name)); err != nil {
				return f, err
			}
		}
		if isStorable(e.mode) && path.Clean(name) != "." {
			f.add(e)
		}
	}
	return f, nil
}
