package archive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

func TestAnArchiveThatIsCutAnywhereIsDamagedAndLeavesNothing(t *testing.T) {
	eachFormat(t, func(t *testing.T, format Format) {
		root := project(t, "old/kept=1")
		whole := archiveOf(t, format, "a=1", "old/b=2", "new/", "new/sub/c=3", "l -> a")
		for size := range whole {
			if err := unpack(t, root, whole[:size]); !errors.Is(err, ErrDamaged) || errors.Is(err, ErrPartlyUnpacked) {
				t.Fatalf("cut at %d of %d: got %v", size, len(whole), err)
			}
			same(t, "contents", []string{"old/", "old/kept=1"}, contents(t, root.Name()))
		}
	})
}

// corrupt returns an archive of the items that goes wrong in a further, last file.
func corrupt(t *testing.T, format Format, items ...string) []byte {
	t.Helper()
	archive := archiveOf(t, format, append(items, "last="+string(noise(1<<20)))...)
	archive[len(archive)-1000] ^= 1
	return archive
}

func TestAFailedUnpackRemovesWhatIsNew(t *testing.T) {
	before := []string{"in -> old", "old/", "old/kept=1"}
	eachFormat(t, func(t *testing.T, format Format) {
		items := []string{"a=1", "a=2", "old/", "old/b=2", "in/c=3", "new/", "new/sub/d=4", "new/sub/d=5", "l -> old", "l/e=6", "l -> new", "f/g=7", "f=8"}
		root := project(t, before...)
		if err := unpack(t, root, corrupt(t, format, items...)); !errors.Is(err, ErrDamaged) || errors.Is(err, ErrPartlyUnpacked) {
			t.Errorf("corrupt: got %v", err)
		}
		same(t, "after damage", before, contents(t, root.Name()))

		if err := unpack(t, root, archiveOf(t, format, append(items, strings.Repeat("n", 300))...)); err == nil || errors.Is(err, ErrDamaged) {
			t.Errorf("with a file that cannot be written: got %v", err)
		}
		same(t, "after a failed write", before, contents(t, root.Name()))
	})
}

func TestAFailedUnpackSaysThatItReplacedFiles(t *testing.T) {
	for _, c := range []struct{ items, want string }{
		{"new=1,a/x=new", "a/,b/,b/y=old"},
		{"a/y=new,a -> b", "a -> b,b/,b/y=old"}, // b/y is not the new a/y
	} {
		root := project(t, "a/x=old", "b/y=old")
		if err := unpack(t, root, corrupt(t, Zip, strings.Split(c.items, ",")...)); !errors.Is(err, ErrDamaged) || !errors.Is(err, ErrPartlyUnpacked) {
			t.Errorf("%s: got %v", c.items, err)
		}
		// The failure may come before or after the new a/x is whole. If it is not, it is removed.
		left := slices.DeleteFunc(contents(t, root.Name()), func(item string) bool { return item == "a/x=new" })
		same(t, "contents", c.want, strings.Join(left, ","))
	}
}

func TestADamagedTarReplacesNothing(t *testing.T) {
	items := []string{"new=1", "a/x=new", "b -> a"}
	whole := archiveOf(t, TarZstd, append(items, "last="+string(noise(1<<20)))...)
	for name, archive := range map[string][]byte{"cut": whole[:len(whole)-1000], "corrupt": corrupt(t, TarZstd, items...)} {
		root := project(t, "a/x=old", "b/y=old")
		if err := unpack(t, root, archive); !errors.Is(err, ErrDamaged) || errors.Is(err, ErrPartlyUnpacked) {
			t.Errorf("%s: got %v", name, err)
		}
		same(t, name, []string{"a/", "a/x=old", "b/", "b/y=old"}, contents(t, root.Name()))
	}
}

// cancellingReader cancels once it is read beyond an offset.
type cancellingReader struct {
	io.ReaderAt
	beyond int64
	cancel func()
}

func (r cancellingReader) ReadAt(buffer []byte, offset int64) (int, error) {
	if offset > r.beyond {
		r.cancel()
	}
	return r.ReaderAt.ReadAt(buffer, offset)
}

func TestAnUnpackThatIsCancelledMidwayLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	root, archive := project(t), archiveOf(t, TarZstd, "dir/a=1", "big="+string(noise(8<<20)))
	err := Unpack(ctx, root, cancellingReader{bytes.NewReader(archive), 4 << 20, cancel}, int64(len(archive)))
	if !errors.Is(err, context.Canceled) || errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
	same(t, "contents", nil, contents(t, root.Name()))
}

func TestAZipThatIsCutAfterAJarIsNotTakenForTheJar(t *testing.T) {
	jar := archiveOf(t, Zip, "Main.class=code")
	whole := packAll(t, project(t, "lib.jar="+string(jar), "more=files"), Zip, Fastest)
	cut := slices.Clip(whole[:bytes.Index(whole, jar)+len(jar)+10])
	if err := unpack(t, project(t), cut); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}
