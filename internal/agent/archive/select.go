// Package archive selects, packs and unpacks the files of artifacts and caches.
// Everything goes through an os.Root, so no pattern, entry or symbolic link can
// make it read or write outside the project folder.
package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A Selection says which files to take. Patterns are doublestar globs, either
// relative to the project folder or absolute and inside it.
type Selection struct {
	Paths   []string // a folder that matches is taken with all that it holds
	Exclude []string // tested against each name: "dir" drops one entry, "dir/**" its contents
	Extra   []string // literal relative names, such as untracked files; folders are not entered
}

// A Match is what came of one pattern.
type Match struct {
	Pattern string
	Count   int   // files and folders found, excluded ones too
	Err     error // ErrOutside, a bad pattern, or the first folder that could not be read
}

// Files is the result of a Selection.
type Files struct {
	Names    []string // sorted, unique and slash-separated; folders included
	Matches  []Match  // one for each of Paths, then one for each faulty Exclude or Extra
	Excluded int      // names that Exclude dropped
}

// MaxFiles bounds a selection, since each name is held in memory until its archive is written.
const MaxFiles = 2_000_000

var (
	errEmptyPattern = errors.New("the path is empty")
	errTooMany      = fmt.Errorf("the paths match more than %d files and folders, which is the limit; put them in a tar first", MaxFiles)
)

// Select finds the files, folders and symbolic links of a selection. Wildcards
// never lead through a link, and a link that is spelled out is followed if it ends
// inside the project. Trouble with a pattern goes into its Match: the error is for
// a selection that could not be carried out at all.
func Select(ctx context.Context, root *os.Root, s Selection) (Files, error) {
	return selectUpTo(ctx, root, s, MaxFiles)
}

// selectUpTo is Select with another limit than MaxFiles.
func selectUpTo(ctx context.Context, root *os.Root, s Selection, limit int) (Files, error) {
	roots, err := rootPaths(root)
	if err != nil {
		return Files{}, err
	}
	folder := newCursor(root)
	defer folder.close()
	var files Files
	found := map[string]struct{}{}
	for _, pattern := range s.Paths {
		f := finder{folder: folder, found: found, limit: limit}
		relative, err := relativePattern(roots, pattern)
		if err == nil {
			f.glob(ctx, ".", relative)
			err = f.err
		}
		files.Matches = append(files.Matches, Match{pattern, f.count, err})
	}
	var excludes []string
	for _, pattern := range s.Exclude {
		if relative, err := relativePattern(roots, pattern); err != nil {
			files.Matches = append(files.Matches, Match{Pattern: pattern, Err: err})
		} else {
			excludes = append(excludes, relative)
		}
	}
	files.Matches = append(files.Matches, findLiterals(ctx, folder, s.Extra, found)...)
	if err := ctx.Err(); err != nil {
		return Files{}, err
	}
	if len(found) > limit {
		return Files{}, errTooMany
	}

	for name := range found {
		if slices.ContainsFunc(excludes, func(p string) bool { return doublestar.MatchUnvalidated(p, name) }) {
			files.Excluded++
		} else {
			files.Names = append(files.Names, name)
		}
	}
	slices.Sort(files.Names)
	return files, nil
}

// relativePattern cleans a pattern and makes it relative. The project's own
// path is taken literally, whatever characters it holds.
func relativePattern(roots []string, pattern string) (string, error) {
	if pattern == "" {
		return "", errEmptyPattern
	}
	if !path.IsAbs(pattern) {
		pattern = path.Join(roots[0], pattern)
	}
	for _, rootPath := range roots {
		relative, err := filepath.Rel(rootPath, pattern)
		if err != nil || !filepath.IsLocal(relative) {
			continue
		}
		if !doublestar.ValidatePattern(relative) {
			return "", doublestar.ErrBadPattern
		}
		return relative, nil
	}
	return "", ErrOutside
}

// findLiterals adds the names that exist to found, and returns the faulty ones.
func findLiterals(ctx context.Context, folder *cursor, names []string, found map[string]struct{}) (faulty []Match) {
	for _, given := range names {
		if ctx.Err() != nil {
			break
		}
		name := path.Clean(given)
		if name == "." {
			continue
		}
		_, info, err := folder.locate(name)
		switch {
		case isAbsent(err):
		case err != nil:
			faulty = append(faulty, Match{Pattern: given, Err: err})
		case isStorable(info.Mode()):
			found[name] = struct{}{}
		}
	}
	return faulty
}

// A finder collects the names that one pattern matches. It walks by itself
// because doublestar's walk needs an fs.FS, whose names must be UTF-8.
type finder struct {
	folder *cursor
	found  map[string]struct{}
	limit  int
	count  int
	err    error
}

// glob matches pattern below dir one segment at a time for as long as it can,
// so that it reads no folder that the pattern rules out.
func (f *finder) glob(ctx context.Context, dir, pattern string) {
	segment, rest, deeper := strings.Cut(pattern, "/")
	switch {
	case pattern == "**":
		_, info, err := f.folder.locate(dir)
		f.noteError(err)
		if err == nil && info.IsDir() {
			f.add(dir)
		}
		f.addContents(ctx, dir)
	case strings.Contains(segment, "**") || !doublestar.ValidatePattern(segment): // such as "{a/b,c}"
		f.search(ctx, dir, "", pattern)
	case strings.ContainsAny(segment, `*?[{\`):
		for _, e := range f.list(ctx, dir) {
			name := path.Join(dir, e.Name())
			switch {
			case !doublestar.MatchUnvalidated(segment, e.Name()):
			case !deeper:
				f.addTree(ctx, name, e.Type())
			case e.IsDir():
				f.glob(ctx, name, rest)
			}
		}
	case deeper:
		f.glob(ctx, path.Join(dir, segment), rest)
	default:
		name := path.Join(dir, segment)
		_, info, err := f.folder.locate(name)
		f.noteError(err)
		if err == nil {
			f.addTree(ctx, name, info.Mode())
		}
	}
}

// search tests everything in base/below against a pattern that is relative to base.
func (f *finder) search(ctx context.Context, base, below, pattern string) {
	for _, e := range f.list(ctx, path.Join(base, below)) {
		name := path.Join(below, e.Name())
		if doublestar.MatchUnvalidated(pattern, name) {
			f.addTree(ctx, path.Join(base, name), e.Type())
		} else if e.IsDir() {
			f.search(ctx, base, name, pattern)
		}
	}
}

// addTree adds a name, and all that it holds if it is a folder.
func (f *finder) addTree(ctx context.Context, name string, mode fs.FileMode) {
	if isStorable(mode) {
		f.add(name)
	}
	if mode.IsDir() {
		f.addContents(ctx, name)
	}
}

func (f *finder) addContents(ctx context.Context, dir string) {
	for _, e := range f.list(ctx, dir) {
		f.addTree(ctx, path.Join(dir, e.Name()), e.Type())
	}
}

func (f *finder) add(name string) {
	if name != "." {
		f.found[name] = struct{}{}
		f.count++
	}
}

// list returns a folder's entries. It returns none once ctx has ended or the limit is passed.
func (f *finder) list(ctx context.Context, dir string) []fs.DirEntry {
	if ctx.Err() != nil || len(f.found) > f.limit {
		return nil
	}
	opened, err := f.folder.open(dir)
	if err != nil {
		f.noteError(err)
		return nil
	}
	entries, err := readDir(opened, ".")
	f.noteError(err)
	return entries
}

// noteError keeps the first error, other than that of a missing file.
func (f *finder) noteError(err error) {
	if f.err == nil && !isAbsent(err) {
		f.err = err
	}
}
