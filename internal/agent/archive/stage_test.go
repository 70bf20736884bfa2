package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/berth-ci/berth/internal/agent/spool"
)

// clashingItems returns a tree for project from so few names that two such trees overlap in every way.
func clashingItems(random *rand.Rand) (items []string) {
	var fill func(dir string, depth int)
	fill = func(dir string, depth int) {
		for _, base := range []string{"a", "a-b", "b"} {
			name := path.Join(dir, base)
			switch kind := random.IntN(5); {
			case kind == 0:
				items = append(items, fmt.Sprint(name, "=", random.Int()))
			case kind == 1:
				items = append(items, name+" -> "+[]string{"a", "b", "..", "../outside"}[random.IntN(4)])
			case kind < 4 && depth < 3:
				items = append(items, name+"/")
				fill(name, depth+1)
			}
		}
	}
	fill(".", 0)
	return items
}

func TestStagingAndMovingInGivesWhatUnpackingGives(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 1))
		archive := packAll(t, project(t, clashingItems(random)...), TarZstd, Default)
		before := clashingItems(random)
		unpacked, restored := project(t, before...), project(t, before...)
		must(t, unpack(t, unpacked, archive))
		_, err := restore(t, restored, archive)
		must(t, err)
		same(t, fmt.Sprint("seed ", seed), contents(t, unpacked.Name()), contents(t, restored.Name()))
	}
}

func TestMoveInCopiesFromAnotherMount(t *testing.T) {
	source, target := randomTree(t, 7), project(t)
	dir, err := os.MkdirTemp("/dev/shm", "berth")
	if err != nil {
		t.Skip("needs /dev/shm")
	}
	defer func() { must(t, os.RemoveAll(dir)) }()
	if !errors.Is(os.Link(target.Name()+"/../outside/secret", dir+"/link"), syscall.EXDEV) {
		t.Skip("needs a temporary folder that is not in /dev/shm")
	}
	staging, err := os.OpenRoot(dir)
	must(t, err)
	defer staging.Close()
	index, err := stage(t, staging, packAll(t, source, TarZstd, Default))
	must(t, err)
	must(t, MoveIn(t.Context(), target, staging, index))
	same(t, "files", described(t, source), described(t, target))
	same(t, "is unchanged", true, diffOf(t, index, target, index.names()...).IsEmpty())
}

func TestAFailedMoveInTakesItsFilesBack(t *testing.T) {
	root := project(t, "out -> ../outside")
	_, err := restore(t, root, archiveOf(t, TarZstd, "a/", "a/file=1", "out/secret=mine"))
	if !errors.Is(err, ErrOutside) || errors.Is(err, ErrPartlyUnpacked) {
		t.Errorf("got %v", err)
	}
	same(t, "contents", []string{"out -> ../outside"}, contents(t, root.Name()))
	same(t, "outside", []string{"secret=secret"}, contents(t, filepath.Join(root.Name(), "../outside")))
}

func TestStageRefusesWhatIsNotATree(t *testing.T) {
	for _, items := range [][]string{
		{"link -> ../outside", "link/secret=mine"},
		{"link/file=1", "link -> elsewhere"},
		{"file=1", "file=2"},
		{"file=1", "file/below=2"},
	} {
		staging := project(t)
		if _, err := stage(t, staging, archiveOf(t, TarZstd, items...)); !errors.Is(err, ErrNotATree) {
			t.Errorf("%q: got %v", items, err)
		}
		same(t, "outside", []string{"secret=secret"}, contents(t, filepath.Join(staging.Name(), "../outside")))
	}
}

func TestATarIsStagedAsItArrives(t *testing.T) {
	archive := archiveOf(t, TarZstd, "first=1", "large="+string(noise(4<<20)), "last=2")
	synctest.Test(t, func(t *testing.T) {
		file, err := os.CreateTemp(t.TempDir(), "")
		must(t, err)
		defer file.Close()
		arriving, staging, done := spool.New(file), project(t), make(chan error)
		go func() {
			_, err := UnpackToStaging(t.Context(), staging, arriving, int64(len(archive)), skipNothing)
			done <- err
		}()
		w := io.NewOffsetWriter(arriving, 0)
		_, _ = w.Write(archive[:len(archive)/2])
		synctest.Wait()
		if first, err := staging.ReadFile("first"); string(first) != "1" {
			t.Errorf("halfway through, the first file has %q: %v", first, err)
		}
		_, _ = w.Write(archive[len(archive)/2:])
		arriving.Finish(nil)
		must(t, <-done)
	})
}

func TestUniqueArchivesDifferAndHaveTheSameFiles(t *testing.T) {
	source := project(t, "file=1")
	eachFormat(t, func(t *testing.T, format Format) {
		var first, second bytes.Buffer
		for _, archive := range []*bytes.Buffer{&first, &second} {
			must(t, Packing{Format: format, Unique: true}.Pack(t.Context(), archive, source, []string{"file"}))
		}
		root := project(t)
		must(t, unpack(t, root, first.Bytes()))
		same(t, "contents", []string{"file=1"}, contents(t, root.Name()))
		same(t, "are equal", false, bytes.Equal(first.Bytes(), second.Bytes()))
	})
}
