package archive

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var unpackable = []Format{Zip, ZipZstd, TarZstd}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func skipIfShort(t *testing.T, why string) {
	t.Helper()
	if testing.Short() {
		t.Skip(why)
	}
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// project makes a folder of "dir/", "file=content", "link -> target" and "fifo|".
// Its own name holds glob characters, and it has a sibling, "outside".
func project(t testing.TB, items ...string) *os.Root {
	t.Helper()
	rootPath := filepath.Join(t.TempDir(), "pro[ject]")
	must(t, os.Mkdir(rootPath, 0o755))
	must(t, os.Mkdir(filepath.Join(rootPath, "../outside"), 0o755))
	must(t, os.WriteFile(filepath.Join(rootPath, "../outside/secret"), []byte("secret"), 0o644))
	root, err := os.OpenRoot(rootPath)
	must(t, err)
	t.Cleanup(func() {
		makeTreeWritable(root, ".")
		must(t, root.Close())
	})
	for _, item := range items {
		name, content, _ := strings.Cut(item, "=")
		name, target, isLink := strings.Cut(name, " -> ")
		must(t, root.MkdirAll(filepath.Dir(name), 0o755))
		switch {
		case isLink:
			must(t, root.Symlink(target, name))
		case strings.HasSuffix(name, "|"):
			must(t, syscall.Mkfifo(filepath.Join(rootPath, strings.TrimSuffix(name, "|")), 0o644))
		case !strings.HasSuffix(name, "/"):
			must(t, root.WriteFile(name, []byte(content), 0o644))
		}
	}
	return root
}

// contents describes a folder in the notation of project.
func contents(t *testing.T, rootPath string) (items []string) {
	t.Helper()
	must(t, filepath.WalkDir(rootPath, func(file string, e fs.DirEntry, err error) error {
		name, below := strings.CutPrefix(file, rootPath+"/")
		switch {
		case err != nil || !below:
		case e.IsDir():
			items = append(items, name+"/")
		case e.Type().IsRegular():
			var content []byte
			content, err = os.ReadFile(file)
			items = append(items, name+"="+string(content))
		case e.Type() == fs.ModeSymlink:
			var target string
			target, err = os.Readlink(file)
			items = append(items, name+" -> "+target)
		default:
			items = append(items, name+"|")
		}
		return err
	}))
	return items
}

func packAll(t testing.TB, root *os.Root, format Format, level Level) []byte {
	t.Helper()
	files, err := Select(t.Context(), root, Selection{Paths: []string{"."}})
	must(t, err)
	var archive bytes.Buffer
	must(t, Pack(t.Context(), &archive, root, files.Names, format, level))
	return archive.Bytes()
}

func unpack(t testing.TB, root *os.Root, archive []byte) error {
	return Unpack(t.Context(), root, bytes.NewReader(archive), int64(len(archive)))
}

func skipNothing(string) bool { return false }

func stage(t testing.TB, staging *os.Root, archive []byte) (Index, error) {
	return UnpackToStaging(t.Context(), staging, bytes.NewReader(archive), int64(len(archive)), skipNothing)
}

// restore stages an archive, and moves it in.
func restore(t testing.TB, root *os.Root, archive []byte) (Index, error) {
	staging := project(t)
	index, err := stage(t, staging, archive)
	if err != nil {
		return nil, err
	}
	return index, MoveIn(t.Context(), root, staging, index)
}

func diffOf(t testing.TB, index Index, root *os.Root, names ...string) Diff {
	t.Helper()
	diff, err := index.Diff(t.Context(), root, names, false)
	must(t, err)
	return diff
}

func eachFormat(t *testing.T, test func(t *testing.T, format Format)) {
	t.Helper()
	for _, format := range unpackable {
		t.Run(string(format), func(t *testing.T) { test(t, format) })
	}
}

// withoutPrivilege makes permissions count even when root runs the tests.
// It holds for the whole process, so no test here may be parallel.
func withoutPrivilege(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		return
	}
	t.Setenv("TMPDIR", "/tmp") // root's own may be closed to others
	must(t, syscall.Seteuid(65534))
	t.Cleanup(func() { must(t, syscall.Seteuid(0)) })
}
