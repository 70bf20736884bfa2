package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goreleaser/nfpm/v2/deb"
)

func TestResolveFollowsDependencies(t *testing.T) {
	controls := map[string]string{
		"git":   "Version: 1:2\nDepends: libc6:any (>= 2) | other, perl\nDescription: one\n two\nFilename: pool/main/git.deb\nSHA256: aa\n\n",
		"libc6": "Source: glibc (2)\nVersion: 2+b1\nPre-Depends: git\nFilename: pool/updates/main/libc6.deb\nSHA256: bb\n\n",
	}
	show := func(name string) ([]byte, error) { return []byte(controls[name]), nil }
	want := []debianPackage{
		{Name: "git", Version: "1:2", Source: "git", URL: debianMirror + "debian/pool/main/git.deb", SHA256: "aa"},
		{Name: "libc6", Version: "2+b1", Source: "glibc", URL: debianMirror + "debian-security/pool/updates/main/libc6.deb", SHA256: "bb"},
	}
	if got := must(resolve([]string{"git"}, show)); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
	_, err := resolve([]string{"virtual"}, show)
	expectError(t, err, "virtual is no real package")
}

func TestTheLockHasEveryPackageForEachArchitecture(t *testing.T) {
	locked := must(readLock("image.lock.json"))
	for _, architecture := range linuxArchitectures {
		for _, name := range imagePackages {
			if !slices.ContainsFunc(locked.Packages[architecture], func(p debianPackage) bool { return p.Name == name }) {
				t.Errorf("%s is not locked for %s; run `make image-lock`", name, architecture)
			}
		}
	}
}

func TestAPackageIsCheckedKeptAndFoundAfterItsMirrorDroppedIt(t *testing.T) {
	const onMirror, inSnapshot = "/deb.debian.org/debian/pool/a.deb", "/snapshot.debian.org/archive/debian/20260102T090405Z/pool/a.deb"
	wanted := debianPackage{Name: "a", URL: debianMirror + "debian/pool/a.deb", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("real")))}
	cache := packageCache{folder: t.TempDir()}
	get := func(served map[string]string) (string, error) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if served[r.URL.Path] == "" {
				w.WriteHeader(http.StatusNotFound)
			}
			fmt.Fprint(w, served[r.URL.Path])
		}))
		defer server.Close()
		cache.download = func(ctx context.Context, url, path string) error {
			_, rest, _ := strings.Cut(url, "://")
			return downloadWithHTTP(ctx, server.URL+"/"+rest, path)
		}
		content, err := cache.get(t.Context(), wanted, time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC))
		return string(content), err
	}

	_, err := get(map[string]string{onMirror: "altered"})
	expectError(t, err, "its SHA-256 is")
	expectError(t, err, "404")
	for _, served := range []map[string]string{{inSnapshot: "real"}, nil} {
		if got, err := get(served); got != "real" {
			t.Errorf("with %v: got %q, %v", served, got, err)
		}
	}
}

func TestAnUnpackedPackageBecomesAWorkingRoot(t *testing.T) {
	r := newRelease(t)
	info := r.packageInfo(linuxAMD64, must(r.stage(tree{
		"usr/bin/git":                     executable([]byte("git")),
		"usr/share/doc/git/copyright":     regular([]byte("GPL")),
		"usr/share/doc/git/NEWS":          regular([]byte("news")),
		"usr/share/ca-certificates/b.crt": regular([]byte("second\n")),
		"usr/share/ca-certificates/a.crt": regular([]byte("first")),
	}, t.TempDir())), nil)
	info.Deb.Compression = "xz"
	var packaged bytes.Buffer
	check(t, deb.Default.Package(info, &packaged))

	root := tree{}
	check(t, unpackDeb(root, "git", packaged.Bytes()))
	configureRoot(root)
	for name, want := range map[string]string{
		"usr/bin/git":                       "git",
		"usr/share/doc/git/copyright":       "GPL",
		"usr/share/doc/git/NEWS":            "",
		"etc/ssl/certs/ca-certificates.crt": "first\nsecond\n",
	} {
		if got := string(root[name].content); got != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
	if !bytes.HasPrefix(root["var/lib/dpkg/status.d/git"].content, []byte("Package: ")) {
		t.Error("a scanner would not find the package")
	}
	expectError(t, unpackDeb(root, "git", must(os.ReadFile("go.mod"))[:8]), "lacks")
}
