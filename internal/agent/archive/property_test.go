package archive

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// randomTree has files, folders and links with awkward names, and any modes and times.
func randomTree(t *testing.T, seed uint64) *os.Root {
	t.Helper()
	random, root, folders := rand.New(rand.NewPCG(seed, 0)), project(t), []string{"."}
	pieces := []string{"a", "B", ".", " ", "é", "\xff", "\n", `\`, "*", "[", "{", "-", ":", "日本"}
	for i := range 1 + random.IntN(25) {
		base := pieces[random.IntN(len(pieces))] + pieces[random.IntN(len(pieces))]
		name := path.Join(folders[random.IntN(len(folders))], fmt.Sprint(base, i))
		switch random.IntN(4) {
		case 0:
			must(t, root.Mkdir(name, 0o700))
			must(t, root.Chmod(name, 0o700|fs.FileMode(random.IntN(0o100))))
			folders = append(folders, name)
		case 1:
			must(t, root.Symlink([]string{"../" + base, "/etc/passwd", "x" + base}[random.IntN(3)], name))
		default:
			must(t, root.WriteFile(name, bytes.Repeat(noise(random.IntN(2000)), random.IntN(100)), 0o600))
			must(t, root.Chmod(name, 0o400|fs.FileMode(random.IntN(0o1000))))
			must(t, root.Chtimes(name, time.Time{}, time.Unix(random.Int64N(1<<31), 0)))
		}
	}
	return root
}

func described(t *testing.T, root *os.Root) []string {
	t.Helper()
	items := contents(t, root.Name())
	must(t, filepath.Walk(root.Name(), func(file string, info fs.FileInfo, err error) error {
		if err == nil && file != root.Name() && info.Mode().Type() != fs.ModeSymlink {
			items = append(items, fmt.Sprint(info.Name(), info.Mode(), info.ModTime().Unix()))
		}
		return err
	}))
	return items
}

func expectRoundTrip(t *testing.T, seed uint64) {
	t.Helper()
	source, target, format := randomTree(t, seed), project(t), unpackable[seed%3]
	archive := packAll(t, source, format, []Level{Fastest, Fast, Default}[seed/3%3])
	must(t, unpack(t, target, archive))
	same(t, fmt.Sprintf("seed %d, %s", seed, format), described(t, source), described(t, target))

	restored := project(t)
	index, err := restore(t, restored, archive)
	must(t, err)
	same(t, fmt.Sprintf("seed %d, %s, staged", seed, format), described(t, source), described(t, restored))
	names := index.names()
	if !diffOf(t, index, restored, names...).IsEmpty() || diffOf(t, index, restored, names[1:]...).IsEmpty() {
		t.Errorf("seed %d: the index does not stand for what was restored", seed)
	}
}

func TestAnyTreeSurvivesARoundTrip(t *testing.T) {
	for seed := range uint64(45) {
		expectRoundTrip(t, seed)
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add(uint64(1000))
	f.Fuzz(func(t *testing.T, seed uint64) { expectRoundTrip(t, seed) })
}

func FuzzUnpackStaysInTheProject(f *testing.F) {
	for _, format := range unpackable {
		f.Add(packAll(f, project(f, "a/b=c", "link -> ../outside"), format, Fastest))
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		root := project(t, "out -> ../outside")
		_ = unpack(t, root, archive) // most are damaged
		_, _ = restore(t, root, archive)
		siblings, err := os.ReadDir(root.Name() + "/..")
		if outside := contents(t, filepath.Join(root.Name(), "../outside")); err != nil || len(siblings) != 2 || !slices.Equal(outside, []string{"secret=secret"}) {
			t.Errorf("outside are %v and %q (%v)", siblings, outside, err)
		}
	})
}
