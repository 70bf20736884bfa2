package cache

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/agent/archive"
)

// withDamage returns the data with any part of it replaced.
func withDamage(data []byte, at, length uint16, replacement []byte) []byte {
	start := int(at) % len(data)
	return slices.Concat(data[:start], replacement, data[min(start+int(length), len(data)):])
}

// expectSmallAllocations fails if reading a few bytes takes memory by the sizes that they claim.
func expectSmallAllocations(t *testing.T, read func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	read()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 64<<20 {
		t.Errorf("it allocated %d MiB", allocated>>20)
	}
}

// deltaContent is all that a delta holds.
type deltaContent struct {
	BaseID  string
	Dropped map[string]bool
	Files   string
}

func readDeltaContent(data []byte) (deltaContent, error) {
	d, err := readDelta(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return deltaContent{}, err
	}
	files, err := io.ReadAll(d.files)
	return deltaContent{d.baseID, d.dropped, string(files)}, err
}

func FuzzADeltaIsReadWholeOrRefused(f *testing.F) {
	f.Add(`"etag"`, "a\x00b/c\x00\xff", "files", uint16(40), uint16(1), []byte{0})
	f.Add("etag", "a", strings.Repeat("files", 100), uint16(400), uint16(1), []byte{0})
	f.Add("", "", "", uint16(200), uint16(1000), []byte{})
	f.Fuzz(func(t *testing.T, baseID, names, files string, at, length uint16, replacement []byte) {
		want := deltaContent{baseID, map[string]bool{}, files}
		for name := range strings.SplitSeq(names, "\x00") {
			want.Dropped[name] = true
		}
		delete(want.Dropped, "")
		var stored bytes.Buffer
		must(t, writeDelta(&stored, baseID, want.Dropped, func(w io.Writer) error {
			_, err := io.WriteString(w, files)
			return err
		}))
		got, err := readDeltaContent(stored.Bytes())
		must(t, err)
		expectEqual(t, "the delta", want, got)

		expectSmallAllocations(t, func() { got, err = readDeltaContent(withDamage(stored.Bytes(), at, length, replacement)) })
		if !errors.Is(err, archive.ErrDamaged) {
			expectEqual(t, "the damaged delta", want, got)
		}
	})
}

func FuzzAnIndexIsReadWholeOrIgnored(f *testing.F) {
	f.Add("vendor", uint32(fs.ModeDir|0o755), uint16(40), uint16(1), []byte{0})
	f.Add("a", uint32(0o644), uint16(200), uint16(1000), []byte{})
	dir := f.TempDir()
	indexes := indexStore{keptStore{open: func() (*os.Root, error) { return os.OpenRoot(dir) }}}
	file := filepath.Join(dir, indexes.folderOf("key"), indexName)
	f.Fuzz(func(t *testing.T, name string, mode uint32, at, length uint16, replacement []byte) {
		want := keptIndex{Base: version{ID: "etag", Size: 9}, Files: archive.Index{name: {Mode: fs.FileMode(mode), Modified: 1e9}}, Image: "alpine"}
		indexes.write("key", want)
		expectEqual(t, "the index", want, indexes.read("key"))

		stored, err := os.ReadFile(file)
		must(t, err)
		must(t, os.WriteFile(file, withDamage(stored, at, length, replacement), 0o600))
		var got keptIndex
		expectSmallAllocations(t, func() { got = indexes.read("key") })
		if got.Files != nil {
			expectEqual(t, "the damaged index", want, got)
		}
	})
}

// FuzzKeptFilesStayInTheProject reuses the files of an index with any names, since a job can write the index.
func FuzzKeptFilesStayInTheProject(f *testing.F) {
	f.Add("dir\x00dir/file\x00inside/file", uint8(1))
	f.Add("../outside/file\x00link/file\x00/outside\x00dir/..", uint8(12))
	f.Add("link\x00link/file", uint8(1))
	f.Fuzz(func(t *testing.T, names string, folders uint8) {
		top := t.TempDir()
		dir := filepath.Join(top, "builds")
		index := archive.Index{}
		for i, name := range strings.Split(names, "\x00") {
			if strings.Count(name, "..") > 1 {
				t.Skip() // it could lead out of the test's own folder
			}
			if path.IsAbs(name) {
				name = dir + name
			}
			index[name] = &archive.FileState{Mode: 0o500 | fs.ModeDir*fs.FileMode(folders>>(i%8)&1)}
		}
		for _, folder := range []string{"project/dir", "staging", "outside"} {
			must(t, os.MkdirAll(filepath.Join(dir, folder), 0o700))
		}
		root, err := os.OpenRoot(dir)
		must(t, err)
		defer root.Close()
		must(t, errors.Join(root.WriteFile("project/dir/file", nil, 0o600), root.WriteFile("outside/file", nil, 0o600),
			root.Symlink("../outside", "project/link"), root.Symlink("dir", "project/inside")))
		project, err := root.OpenRoot("project")
		must(t, err)
		defer project.Close()
		staging, err := root.OpenRoot("staging")
		must(t, err)
		defer staging.Close()
		defer func() { must(t, errors.Join(archive.RemoveTree(root, "project"), archive.RemoveTree(root, "staging"))) }()

		before := describeOutside(root)
		archive.SetAside(project, staging, index)
		if _, err := archive.Prune(t.Context(), staging, index); err == nil {
			_ = archive.MoveIn(t.Context(), project, staging, index) // it fails for a file that is missing
		}
		expectEqual(t, "what is outside the project", before, describeOutside(root))
	})
}

// describeOutside lists the names, modes and times of all but the project and the staging folder.
func describeOutside(root *os.Root) (lines []string) {
	for _, entry := range slices.Concat(list(root, "."), list(root, "outside")) {
		if entry.Name() != "project" && entry.Name() != "staging" {
			lines = append(lines, entry.Name()+entry.Mode().String()+entry.ModTime().String())
		}
	}
	slices.Sort(lines)
	return lines
}
