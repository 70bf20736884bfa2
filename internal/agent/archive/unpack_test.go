package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// archiveOf writes exactly these entries, in the notation of project.
func archiveOf(t *testing.T, format Format, items ...string) []byte {
	t.Helper()
	var archive bytes.Buffer
	p, err := newPacker(&archive, format, Fast, "")
	must(t, err)
	for _, item := range items {
		name, content, _ := strings.Cut(item, "=")
		e := entry{name: name, mode: 0o644, size: int64(len(content))}
		if link, target, ok := strings.Cut(name, " -> "); ok {
			e = entry{name: link, mode: fs.ModeSymlink | 0o777, target: target}
		} else if dir, ok := strings.CutSuffix(name, "/"); ok {
			e = entry{name: dir, mode: fs.ModeDir | 0o755}
		}
		w, err := p.add(e)
		must(t, err)
		_, err = io.WriteString(w, content)
		must(t, err)
	}
	must(t, p.close())
	return archive.Bytes()
}

func TestLaterEntriesOverwrite(t *testing.T) {
	for _, c := range []struct{ name, first, then, want string }{
		{"a file replaces a file", "a=longer", "a=new", "a=new"},
		{"a file replaces a link, not its target", "a -> b,b=kept", "a=new", "a=new,b=kept"},
		{"a file replaces a link that leads outside", "a -> ../outside/secret", "a=new", "a=new"},
		{"a file replaces a folder", "a/,a/b/,a/b/c=old", "a=new", "a=new"},
		{"a link replaces a file", "a=old", "a -> b", "a -> b"},
		{"a link replaces a folder", "a/,a/b/", "a -> ../outside", "a -> ../outside"},
		{"a folder replaces a file", "a=old", "a/", "a/"},
		{"a folder replaces a link", "a -> ../outside", "a/,a/secret=new", "a/,a/secret=new"},
		{"a folder without an entry replaces a file", "a=old", "a/b/c=new", "a/,a/b/,a/b/c=new"},
		{"a folder without an entry replaces a broken link", "a -> gone", "a/b=new", "a/,a/b=new"},
		{"a link to a folder inside is used", "a/l -> ../b,b/", "a/l/c=new", "a/,a/l -> ../b,b/,b/c=new"},
		{"folders merge", "a/b=old", "./,./a/,./a/c=new", "a/,a/b=old,a/c=new"},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachFormat(t, func(t *testing.T, format Format) {
				first, then, want := strings.Split(c.first, ","), strings.Split(c.then, ","), strings.Split(c.want, ",")
				root := project(t, first...)
				must(t, unpack(t, root, archiveOf(t, format, then...)))
				same(t, "over existing files", want, contents(t, root.Name()))
				outsideIsUntouched(t, root.Name())

				root = project(t)
				must(t, unpack(t, root, archiveOf(t, format, append(first, then...)...)))
				same(t, "within one archive", want, contents(t, root.Name()))
				outsideIsUntouched(t, root.Name())
			})
		})
	}
}

func outsideIsUntouched(t *testing.T, rootPath string) {
	t.Helper()
	same(t, "outside", []string{"secret=secret"}, contents(t, filepath.Join(rootPath, "../outside")))
}

func TestUnpackReplacesFIFOsWithoutOpeningThem(t *testing.T) {
	root := project(t, "a|", "b|")
	must(t, unpack(t, root, archiveOf(t, Zip, "a=1", "b/c=2")))
	same(t, "contents", []string{"a=1", "b/", "b/c=2"}, contents(t, root.Name()))
}

func TestUnpackGetsIntoLockedFoldersAndLocksThemAgain(t *testing.T) {
	withoutPrivilege(t)
	root := project(t, "kept/sub/old=1", "replaced/sub/old=1")
	for _, name := range []string{"kept/sub", "kept", "replaced/sub", "replaced"} {
		must(t, root.Chmod(name, 0o400))
	}
	must(t, unpack(t, root, archiveOf(t, Zip, "kept/sub/new=2", "replaced=3")))
	for _, name := range []string{"kept", "kept/sub"} {
		info, err := root.Stat(name)
		must(t, err)
		same(t, "mode of "+name, 0o400, info.Mode().Perm())
		must(t, root.Chmod(name, 0o700))
	}
	same(t, "contents", []string{"kept/", "kept/sub/", "kept/sub/new=2", "kept/sub/old=1", "replaced=3"}, contents(t, root.Name()))
}

func TestUnpackRefusesToLeaveTheProject(t *testing.T) {
	for name, items := range map[string]string{
		"by dots":                   "a/../../outside/new=x",
		"by an absolute name":       "OUTSIDE/new=x",
		"through a relative link":   "l -> ../outside,l/secret=x",
		"through an absolute link":  "l -> OUTSIDE,l/sub/new=x",
		"through a replaced folder": "d/,d/a=x,d -> ../outside,d/new=x",
	} {
		t.Run(name, func(t *testing.T) {
			eachFormat(t, func(t *testing.T, format Format) {
				root := project(t)
				entries := strings.Split(items, ",")
				for i := range entries {
					entries[i] = strings.ReplaceAll(entries[i], "OUTSIDE", filepath.Join(root.Name(), "../outside"))
				}
				if err := unpack(t, root, archiveOf(t, format, entries...)); err == nil {
					t.Error("no error")
				}
				outsideIsUntouched(t, root.Name())
			})
		})
	}
}

func TestUnpackReportsDamage(t *testing.T) {
	content := string(noise(300 << 10))
	eachFormat(t, func(t *testing.T, format Format) {
		whole := archiveOf(t, format, "file="+content)
		flipped := bytes.Clone(whole)
		flipped[len(flipped)/2] ^= 1
		for name, archive := range map[string][]byte{
			"empty": nil, "an error page": []byte("<html>"), "a flipped bit": flipped,
			"cut in half": whole[:len(whole)/2], "cut at the end": whole[:len(whole)-2],
		} {
			root := project(t)
			if err := unpack(t, root, archive); err == nil {
				t.Errorf("%s: no error", name)
			}
			if got, err := root.ReadFile("file"); err == nil && len(got) != len(content) {
				t.Errorf("%s: a part of the file remains", name)
			}
		}
	})
}

func TestUnpackStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	archive := archiveOf(t, Zip, "a/")
	if err := Unpack(ctx, project(t), bytes.NewReader(archive), int64(len(archive))); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestUnpackReadsAZipWithoutUnixModes(t *testing.T) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	w.RegisterCompressor(zstd.ZipMethodPKWare, zstd.ZipCompressor())
	for _, header := range []zip.FileHeader{{Name: "d/"}, {Name: "d/stored"}, {Name: "d/zstd", Method: zstd.ZipMethodPKWare}} {
		file, err := w.CreateHeader(&header)
		must(t, err)
		_, err = io.WriteString(file, strings.TrimPrefix(header.Name, "d/"))
		must(t, err)
	}
	must(t, w.Close())
	root := project(t)
	must(t, unpack(t, root, archive.Bytes()))
	same(t, "contents", []string{"d/", "d/stored=stored", "d/zstd=zstd"}, contents(t, root.Name()))
	for name, want := range map[string]fs.FileMode{"d": 0o755, "d/stored": 0o644} {
		info, err := root.Stat(name)
		must(t, err)
		same(t, "mode of "+name, want, info.Mode().Perm())
	}
}

func tarOf(t *testing.T, headers ...tar.Header) []byte {
	t.Helper()
	var archive bytes.Buffer
	encoder, err := zstd.NewWriter(&archive)
	must(t, err)
	w := tar.NewWriter(encoder)
	for _, header := range headers {
		must(t, w.WriteHeader(&header))
	}
	must(t, errors.Join(w.Close(), encoder.Close()))
	return archive.Bytes()
}

func TestUnpackReadsWhatOtherToolsPutInATar(t *testing.T) {
	root := project(t)
	must(t, unpack(t, root, tarOf(t,
		tar.Header{Typeflag: tar.TypeXGlobalHeader, Name: "global", PAXRecords: map[string]string{"comment": "x"}},
		tar.Header{Typeflag: tar.TypeReg, Name: "./tool", Mode: 0o4755},
		tar.Header{Typeflag: tar.TypeLink, Name: "./bin/alias", Linkname: "./tool"},
		tar.Header{Typeflag: tar.TypeFifo, Name: "pipe"},
		tar.Header{Typeflag: tar.TypeChar, Name: "device"},
	)))
	same(t, "contents", []string{"bin/", "bin/alias=", "tool="}, contents(t, root.Name()))
	info, err := root.Stat("bin/alias")
	must(t, err)
	same(t, "mode, without set-user-id", 0o755, info.Mode())

	if unpack(t, root, tarOf(t, tar.Header{Typeflag: tar.TypeLink, Name: "l", Linkname: "../outside/secret"})) == nil {
		t.Error("no error for a hard link to a file outside")
	}
}
