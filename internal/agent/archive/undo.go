package archive

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
)

// changes is what an Unpack has done to the project, by names that lead through no link.
type changes struct {
	// created holds each new folder, and each new file or link in a folder that is not new.
	created map[string]bool
	// replaced is the first name whose earlier file, link or folder is gone.
	replaced string
}

func (c *changes) isNew(name string) bool { return c.created[name] || c.created[path.Dir(name)] }

func (c *changes) noteCreated(name string, isFolder bool) {
	if isFolder || !c.created[path.Dir(name)] {
		c.created[name] = true
	}
}

// undo removes what is new. It returns an ErrPartlyUnpacked unless the project is then as it was.
func (c *changes) undo(root *os.Root) (first error) {
	if c.replaced != "" {
		first = fmt.Errorf("%w, since it replaced files such as %q", ErrPartlyUnpacked, c.replaced)
	}
	folder := newCursor(root)
	defer folder.close()
	for _, name := range slices.Sorted(maps.Keys(c.created)) {
		if c.created[path.Dir(name)] {
			continue
		}
		dir, err := folder.open(path.Dir(name))
		if err == nil {
			err = dir.RemoveAll(path.Base(name))
		}
		if first == nil && ignoreAbsent(err) != nil {
			first = fmt.Errorf("%w: %w", ErrPartlyUnpacked, err)
		}
	}
	return first
}
