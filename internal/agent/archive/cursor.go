package archive

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	// openFolders is how many of its deepest folders a cursor keeps open. Of those above, it keeps one in this many.
	// So a deep tree takes few descriptors, and the way back up is never far from an open folder.
	openFolders = 32
	// maxLinks is how many links one path may lead through, as on Linux.
	maxLinks = 40
)

// A cursor is an open folder of the project, with its parents. os.Root resolves every path from the top,
// while a cursor takes only the steps between one folder and the next. It follows any link that ends inside the project.
type cursor struct {
	// stack begins with the project folder. Its names lead through no link.
	stack []level
	// links are those that the last name led through, in order.
	links []link
	// beforeEntering, if it is set, may create or repair a folder of the present one.
	beforeEntering func(base string) error
}

// level is one folder of a cursor's stack.
type level struct {
	name string
	dir  *os.Root // nil once it is closed to save a descriptor
}

func newCursor(root *os.Root) *cursor { return &cursor{stack: []level{{".", root}}} }

func (c *cursor) root() *os.Root { return c.stack[0].dir }
func (c *cursor) top() level     { return c.stack[len(c.stack)-1] }

// realName returns the name, free of links, of an entry of the present folder.
func (c *cursor) realName(base string) string {
	if len(c.stack) == 1 {
		return base
	}
	return c.top().name + "/" + base
}

// locate moves to the folder that holds a clean name. It returns that folder, and what has the name.
func (c *cursor) locate(name string) (*os.Root, fs.FileInfo, error) {
	if !filepath.IsLocal(name) {
		return nil, nil, ErrOutside
	}
	dir, err := c.open(path.Dir(name))
	if err != nil {
		return nil, nil, err
	}
	info, err := dir.Lstat(path.Base(name))
	return dir, info, err
}

// open moves to the folder with a clean, local name. The result is valid until the next move.
func (c *cursor) open(name string) (*os.Root, error) {
	name = c.throughKnownLinks(name)
	c.ascendTo(name)
	for c.top().name != name {
		base, rest := firstBelow(c.top().name, name)
		isLink, err := c.inspect(base)
		switch {
		case err != nil:
		case isLink:
			name, err = c.follow(base, rest)
		default:
			err = c.descend(strings.TrimSuffix(name, rest))
		}
		if err != nil {
			return nil, err
		}
	}
	return c.top().dir, nil
}

// throughKnownLinks rewrites a name through the links that the last one led through, as far as they apply.
func (c *cursor) throughKnownLinks(name string) string {
	for i, l := range c.links {
		if !isWithin(l.name, name) {
			c.links = c.links[:i]
			break
		}
		name = path.Join(l.target, name[len(l.name):])
	}
	return name
}

// forgetLinks drops the remembered links. It must follow the removal of anything that a link may lead through.
func (c *cursor) forgetLinks() { c.links = nil }

// inspect reports whether an entry of the present folder is a link, after beforeEntering has seen it.
func (c *cursor) inspect(base string) (isLink bool, err error) {
	if c.beforeEntering != nil {
		if err := c.beforeEntering(base); err != nil {
			return false, err
		}
	}
	info, err := c.top().dir.Lstat(base)
	return err == nil && info.Mode()&fs.ModeSymlink != 0, err
}

// follow moves towards the target of a link in the present folder, and returns the name of rest below that target.
func (c *cursor) follow(base, rest string) (string, error) {
	if len(c.links) == maxLinks {
		return "", &fs.PathError{Op: "follow", Path: c.realName(base), Err: syscall.ELOOP}
	}
	l, err := resolveLink(c.root(), c.realName(base))
	if err != nil {
		return "", err
	}
	c.links = append(c.links, l)
	name := path.Join(l.target, rest)
	c.ascendTo(name)
	return name, nil
}

// descend opens a folder of the present one, and moves into it.
func (c *cursor) descend(name string) error {
	// The final dot demands a folder. Without it, opening a FIFO would block.
	dir, err := c.top().dir.OpenRoot(path.Base(name) + "/.")
	if err != nil {
		return err
	}
	c.stack = append(c.stack, level{name, dir})
	if far := len(c.stack) - 1 - openFolders; far > 0 && far%openFolders != 0 {
		c.stack[far].close()
	}
	return nil
}

// ascendTo moves up to the deepest open folder that is name or a parent of it.
func (c *cursor) ascendTo(name string) {
	for c.top().dir == nil || !isWithin(c.top().name, name) {
		last := len(c.stack) - 1
		c.stack[last].close()
		c.stack = c.stack[:last]
	}
}

// close closes all folders but the project's own.
func (c *cursor) close() { c.ascendTo(".") }

func (l *level) close() {
	if l.dir != nil {
		_ = l.dir.Close() // nothing is written through a folder's handle
		l.dir = nil
	}
}

// isWithin reports whether name is dir or lies below it.
func isWithin(dir, name string) bool {
	rest, found := strings.CutPrefix(name, dir)
	return dir == "." || found && (rest == "" || rest[0] == '/')
}

// firstBelow splits the part of name below dir. The rest is empty or begins with a slash.
func firstBelow(dir, name string) (base, rest string) {
	if dir != "." {
		name = name[len(dir)+1:]
	}
	base, _, _ = strings.Cut(name, "/")
	return base, name[len(base):]
}
