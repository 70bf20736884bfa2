package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A link leads to a folder of the project. Both names are relative to the project, and lead through no other link.
type link struct{ name, target string }

// An outsideLinkError names a link that leads out of the project folder.
type outsideLinkError struct{ name string }

func (e outsideLinkError) Error() string {
	return fmt.Sprintf("the link %q leads out of the project folder, and is not followed", e.name)
}

func (outsideLinkError) Unwrap() error { return ErrOutside }

// resolveLink finds the folder where a link ends, by whatever way: os.Root refuses an absolute link, and one that
// goes out and comes back. Only links are read outside the project, since the target is then opened through root.
func resolveLink(root *os.Root, name string) (link, error) {
	roots, err := rootPaths(root)
	if err != nil {
		return link{}, err
	}
	rootPath := roots[len(roots)-1]
	end, err := filepath.EvalSymlinks(filepath.Join(rootPath, name) + "/.")
	if stopped, ok := errors.AsType[*fs.PathError](err); ok {
		end = stopped.Path // a target in another container is missing here, and still outside
	} else if err != nil {
		if !errors.Is(err, syscall.ENOTDIR) {
			err = syscall.ELOOP // EvalSymlinks has only a text for this
		}
		return link{}, &fs.PathError{Op: "follow", Path: name, Err: err}
	}
	target, relErr := filepath.Rel(rootPath, end)
	if relErr != nil || !filepath.IsLocal(target) {
		return link{}, outsideLinkError{name}
	}
	return link{name, target}, err
}

// rootPaths returns the absolute paths by which a job may know its folder. The last leads through no link.
func rootPaths(root *os.Root) ([]string, error) {
	rootPath, err := filepath.Abs(root.Name())
	if err != nil {
		return nil, err
	}
	if resolved, err := filepath.EvalSymlinks(rootPath); err == nil {
		return []string{rootPath, resolved}, nil
	}
	return []string{rootPath}, nil
}
