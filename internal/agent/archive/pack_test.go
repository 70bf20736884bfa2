package archive

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// noise does not compress, so a packer must pass it on while it is still reading.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestRoundTripKeepsNamesContentsAndLinks(t *testing.T) {
	items := []string{
		"empty/", "nothing=", "a/b/c=deep", "a/b.c=near", "y z=1", "é☃=2", `back\slash=3`, "new\nline=4", "..dots=5",
		strings.Repeat("long/", 40) + strings.Repeat("n", 255) + "=6",
		"in -> a/b", "out -> ../outside", "absolute -> /nowhere", "loop -> loop",
	}
	if runtime.GOOS == "linux" { // others insist on UTF-8
		items = append(items, "caf\xe9/\xff=latin")
	}
	source := project(t, items...)
	levels := []Level{Fastest, Fast, Default, Slow, Slowest, "", "unheard-of"}
	if testing.Short() {
		levels = []Level{Fastest, Default}
	}
	eachFormat(t, func(t *testing.T, format Format) {
		for _, level := range levels {
			target := project(t)
			must(t, unpack(t, target, packAll(t, source, format, level)))
			same(t, "level "+string(level), contents(t, source.Name()), contents(t, target.Name()))
		}
	})
}

func TestRoundTripKeepsModesAndTimesEvenOverItself(t *testing.T) {
	withoutPrivilege(t)
	modes := map[string]fs.FileMode{
		"mod": fs.ModeDir | 0o555, "mod/sub": fs.ModeDir | 0o500, "mod/sub/file": 0o444,
		"tmp": fs.ModeDir | fs.ModeSticky | 0o777, "run": 0o775, "key": 0o600,
	}
	when := time.Date(2021, 2, 3, 4, 5, 7, 900e6, time.UTC)
	source := project(t, "mod/sub/file=x", "tmp/", "run", "key")
	for name, mode := range modes {
		must(t, source.Chtimes(name, when, when))
		must(t, source.Chmod(name, mode))
	}
	for _, format := range unpackable {
		target := project(t)
		for range 2 {
			must(t, unpack(t, target, packAll(t, source, format, Default)))
			for name, mode := range modes {
				info, err := target.Lstat(name)
				must(t, err)
				if info.Mode() != mode || !info.ModTime().Equal(when.Truncate(time.Second)) {
					t.Errorf("%s: %s has mode %v and time %v", format, name, info.Mode(), info.ModTime())
				}
			}
		}
	}
}

func TestZipIsOrdinaryAndFollowsTheLevel(t *testing.T) {
	text := strings.Repeat("text ", 10000)
	root := project(t, "dir/file="+text)
	stored, packed := packAll(t, root, Zip, Fastest), packAll(t, root, Zip, Default)
	if len(stored) < len(text) || len(packed) > len(text)/10 {
		t.Errorf("%d bytes at the fastest level, %d by default", len(stored), len(packed))
	}
	for _, archive := range [][]byte{stored, packed} {
		r, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
		must(t, err)
		got, err := fs.ReadFile(r, "dir/file")
		must(t, err)
		same(t, "content", text, string(got))
		same(t, "first entry", "dir/", r.File[0].Name)
	}
}

func TestZipHoldsMoreThan65535Entries(t *testing.T) {
	skipIfShort(t, "needs 65,537 entries")
	var archive bytes.Buffer
	names := append(slices.Repeat([]string{"dir"}, 1<<16), "last")
	must(t, Pack(t.Context(), &archive, project(t, "dir/", "last=x"), names, Zip, Default))
	target := project(t)
	must(t, unpack(t, target, archive.Bytes()))
	same(t, "contents", []string{"dir/", "last=x"}, contents(t, target.Name()))
}

func TestGzipHasAMemberForEachRegularFile(t *testing.T) {
	archive := bytes.NewReader(packAll(t, project(t, "a.xml=one", "dir/☃.xml=two", "link -> a.xml", "z="), Gzip, Default))
	var members []string
	for archive.Len() > 0 {
		r, err := gzip.NewReader(archive)
		must(t, err)
		r.Multistream(false)
		content, err := io.ReadAll(r)
		must(t, err)
		members = append(members, r.Name+"="+string(content))
	}
	same(t, "members", []string{"a.xml=one", "_.xml=two", "z="}, members)
}

func TestRawIsTheFileItself(t *testing.T) {
	same(t, "content", "{}", string(packAll(t, project(t, "dir/report.json={}"), Raw, Default)))
}

func TestPackRefuses(t *testing.T) {
	withoutPrivilege(t)
	root := project(t, "a", "b", "dir/", "locked", "away -> ../outside")
	must(t, root.Chmod("locked", 0))
	for _, c := range []struct {
		name   string
		format Format
		names  []string
		want   string
	}{
		{"an unknown format", "rar", []string{"a"}, `"rar"`},
		{"two raw files", Raw, []string{"a", "b"}, "only one file"},
		{"a raw report without a file", Raw, []string{"dir"}, "no regular file"},
		{"a gzip report without a file", Gzip, []string{"away"}, "no regular file"},
		{"a name outside", Zip, []string{"../outside/secret"}, "outside the project"},
		{"a name behind a link that leads outside", Zip, []string{"away/secret"}, `link "away" leads out of the project folder`},
		{"an unreadable file", Zip, []string{"locked"}, "permission denied"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if err := Pack(t.Context(), io.Discard, root, c.names, c.format, Default); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestPackSkipsFIFOsAndWhatHasVanished(t *testing.T) {
	eachFormat(t, func(t *testing.T, format Format) {
		var archive bytes.Buffer
		names := []string{"gone", "gone/x", "pipe", "pipe/x", "kept"}
		must(t, Pack(t.Context(), &archive, project(t, "pipe|", "kept=x"), names, format, Default))
		target := project(t)
		must(t, unpack(t, target, archive.Bytes()))
		same(t, "contents", []string{"kept=x"}, contents(t, target.Name()))
	})
}

type writerFunc func(p []byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestPackOfAFileThatChangesMeanwhile(t *testing.T) {
	skipIfShort(t, "needs files of 16 MiB")
	onTwoCores(t)
	const size = 16 << 20 // more than is read ahead
	data := noise(size)
	eachFormat(t, func(t *testing.T, format Format) {
		for _, newSize := range []int64{2 * size, size / 2} {
			root := project(t, "log="+string(data))
			var archive bytes.Buffer
			err := Pack(t.Context(), writerFunc(func(p []byte) (int, error) {
				must(t, os.Truncate(root.Name()+"/log", newSize))
				return archive.Write(p)
			}), root, []string{"log"}, format, Fast)
			if format == TarZstd && newSize < size {
				if !errors.Is(err, errShrank) {
					t.Errorf("got %v for a file that shrank", err)
				}
				continue
			}
			must(t, err)
			must(t, unpack(t, root, archive.Bytes()))
			if got, _ := root.ReadFile("log"); !bytes.Equal(got, data[:min(size, newSize)]) {
				t.Errorf("resized to %d: the archive holds %d bytes", newSize, len(got))
			}
		}
	})
}

func TestPackStopsWithinAFile(t *testing.T) {
	onTwoCores(t)
	root := project(t, "big="+string(noise(16<<20)))
	for _, format := range append([]Format{Gzip, Raw}, unpackable...) {
		ctx, cancel := context.WithCancel(t.Context())
		cancelling := writerFunc(func(p []byte) (int, error) { cancel(); return len(p), nil })
		if err := Pack(ctx, cancelling, root, []string{"big"}, format, Fast); !errors.Is(err, context.Canceled) {
			t.Errorf("%s, cancelled: got %v", format, err)
		}
		failing := writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })
		if err := Pack(t.Context(), failing, root, []string{"big"}, format, Fast); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s, with a broken writer: got %v", format, err)
		}
	}
}

// onTwoCores fixes how much is read ahead.
func onTwoCores(t *testing.T) {
	before := runtime.GOMAXPROCS(2)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

// mostHeld returns the peak of the live heap during work, above what it was before.
func mostHeld(work func()) int64 {
	live := func() int64 {
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		runtime.GC()
		metrics.Read(sample)
		return int64(sample[0].Value.Uint64())
	}
	var (
		sampler sync.WaitGroup
		done    atomic.Bool
		peak    int64
	)
	before := live()
	sampler.Go(func() {
		for !done.Load() {
			peak = max(peak, live()-before)
			time.Sleep(20 * time.Millisecond)
		}
	})
	defer done.Store(true) // also if work ends the test
	work()
	done.Store(true)
	sampler.Wait()
	return peak
}

func TestMemoryDoesNotGrowWithFileSize(t *testing.T) {
	skipIfShort(t, "needs files of 128 MiB")
	onTwoCores(t)
	const size = 128 << 20
	source := project(t, "big")
	must(t, os.Truncate(source.Name()+"/big", size))
	eachFormat(t, func(t *testing.T, format Format) {
		target := project(t)
		held := mostHeld(func() { must(t, unpack(t, target, packAll(t, source, format, Default))) })
		info, err := target.Stat("big")
		must(t, err)
		if held > size/4 || info.Size() != size {
			t.Errorf("held %d bytes for a file of %d", held, info.Size())
		}
	})
}

func TestChunksJoinIntoFilesThatAnyZipReaderTakes(t *testing.T) {
	var text []byte
	for i := 0; len(text) < 20*chunkSize; i++ {
		text = fmt.Appendln(text, "line", i%50_000, i%7)
	}
	var items []string
	for _, size := range []int{0, 1, chunkSize - 1, chunkSize, chunkSize + 1, 2 * chunkSize, len(text)} {
		items = append(items, fmt.Sprintf("%d=%s", size, text[:size]))
	}
	source := project(t, items...)
	for _, level := range []Level{Fastest, Fast, Default, Slow} {
		archive := packAll(t, source, Zip, level)
		r, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
		must(t, err)
		for _, file := range r.File {
			if got, err := fs.ReadFile(r, file.Name); err != nil || fmt.Sprint(len(got)) != file.Name || !bytes.HasPrefix(text, got) {
				t.Errorf("%s, %s: read %d bytes, %v", level, file.Name, len(got), err)
			}
		}
		if len(r.File) != len(items) {
			t.Errorf("%s: %d files", level, len(r.File))
		}
	}
}

func BenchmarkTenThousandSmallFiles(b *testing.B) {
	var items []string
	for i := range 10000 {
		items = append(items, fmt.Sprintf("deps/p%d/lib/src/f%d=%s", i/20, i, strings.Repeat(fmt.Sprintln("line", i), 100)))
	}
	source := project(b, items...)
	for _, format := range unpackable {
		archive := packAll(b, source, format, Default)
		b.Run("pack "+string(format), func(b *testing.B) {
			for b.Loop() {
				packAll(b, source, format, Default)
			}
		})
		b.Run("unpack "+string(format), func(b *testing.B) {
			for b.Loop() {
				must(b, unpack(b, project(b), archive))
			}
		})
	}
}

func TestWhatDoesNotCompressIsStoredAsItIs(t *testing.T) {
	data := noise(1 << 20)
	source := project(t, "noise="+string(data))
	eachFormat(t, func(t *testing.T, format Format) {
		archive := packAll(t, source, format, Default)
		if !bytes.Contains(archive, data[600_000:601_000]) || len(archive) > len(data)+2000 {
			t.Errorf("the archive of %d bytes does not hold the file's own", len(archive))
		}
	})
}

func BenchmarkPackWhatDoesNotCompress(b *testing.B) {
	const size = 32 << 20
	source := project(b, "noise="+string(noise(size)))
	for _, format := range []Format{Zip, ZipZstd, TarZstd} {
		for _, level := range []Level{Default, Slowest} {
			b.Run(fmt.Sprint(format, " ", level), func(b *testing.B) {
				b.SetBytes(size)
				for b.Loop() {
					must(b, Pack(b.Context(), io.Discard, source, []string{"noise"}, format, level))
				}
			})
		}
	}
}
