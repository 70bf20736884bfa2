package archive

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// linked has a folder, real/logs, and links to it by every way.
func linked(t *testing.T) (root *os.Root, links []string) {
	t.Helper()
	root = project(t, "real/logs/a/test.xml=passed", "back -> ../pro[ject]/real/logs", "chain -> absolute", "real/up -> ../real/logs")
	rootPath, outside := root.Name(), filepath.Join(root.Name(), "../outside")
	must(t, root.Symlink(rootPath+"/real/logs", "absolute"))
	must(t, root.Symlink(rootPath, "self"))
	must(t, os.Symlink(rootPath+"/real", outside+"/door"))
	must(t, root.Symlink(outside+"/door/logs", "around"))
	return root, []string{"absolute", "back", "chain", "around", "real/up", "self/self/absolute"}
}

func TestALinkThatEndsInsideIsFollowed(t *testing.T) {
	root, links := linked(t)
	for _, link := range links {
		t.Run(link, func(t *testing.T) {
			name := link + "/a/test.xml"
			for _, selection := range []Selection{paths(link + "/**/test.xml"), paths(link + "/*/*"), paths(name), {Extra: []string{name}}} {
				files, err := Select(t.Context(), root, selection)
				must(t, err)
				same(t, "names", []string{name}, files.Names)
			}
			digests, err := Digests(t.Context(), root, []string{link, name})
			must(t, err)
			sum := sha256.Sum256([]byte("passed"))
			same(t, "digests", []Digest{{name, sum[:]}}, digests)

			var archive bytes.Buffer
			must(t, Pack(t.Context(), &archive, root, []string{name}, Zip, Default))
			must(t, root.RemoveAll("real/logs/a"))
			must(t, unpack(t, root, archive.Bytes()))
			same(t, "contents", []string{"a/", "a/test.xml=passed"}, contents(t, root.Name()+"/real/logs"))

			must(t, root.RemoveAll("real/logs/a"))
			index, err := restore(t, root, archive.Bytes())
			must(t, err)
			same(t, "contents", []string{"a/", "a/test.xml=passed"}, contents(t, root.Name()+"/real/logs"))
			same(t, "is unchanged", true, diffOf(t, index, root, name).IsEmpty())
		})
	}
}

func TestLinksAreFollowedInAProjectThatIsReachedByOne(t *testing.T) {
	rootPath := project(t, "real/file").Name()
	alias := filepath.Join(t.TempDir(), "alias")
	must(t, errors.Join(os.Symlink(rootPath, alias), os.Symlink(alias+"/real", rootPath+"/a"), os.Symlink(rootPath+"/real", rootPath+"/b")))
	root, err := os.OpenRoot(alias)
	must(t, err)
	defer root.Close()
	files, err := Select(t.Context(), root, paths("a/*", "b/*"))
	must(t, err)
	same(t, "names", []string{"a/file", "b/file"}, files.Names)
}

func TestALinkThatCannotBeFollowedIsNamed(t *testing.T) {
	root := project(t, "away -> ../outside", "dir/up -> ../..", "missing -> /nowhere/at/all", "loop -> pool", "pool -> loop", "self -> .")
	must(t, root.Symlink(root.Name()+"/absolute", "absolute"))
	for pattern, want := range map[string]string{
		"away/**":                   `the link "away" leads out of the project folder, and is not followed`,
		"dir/up/outside/secret":     `the link "dir/up" leads out`,
		"missing/*":                 `the link "missing" leads out`,
		"loop/*":                    "loop: " + syscall.ELOOP.Error(),
		"absolute/x":                "absolute: " + syscall.ELOOP.Error(),
		strings.Repeat("self/", 50): "self: " + syscall.ELOOP.Error(),
	} {
		files, err := Select(t.Context(), root, paths(pattern))
		must(t, err)
		if err := files.Matches[0].Err; len(files.Names) > 0 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %q and %v, want %q", pattern, files.Names, err, want)
		}
	}
}

func TestUnpackFollowsALinkToWhereItLeadsNow(t *testing.T) {
	root := project(t, "a/", "b/", "l -> m", "m -> a", "self -> .")
	must(t, unpack(t, root, archiveOf(t, Zip, "l/1=x", "m -> b", "l/2=x", "self/self -> a", "self/3=x")))
	same(t, "contents", []string{"a/", "a/1=x", "a/3=x", "b/", "b/2=x", "l -> m", "m -> b", "self -> a"}, contents(t, root.Name()))
}
