package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const aptHelper = "/usr/lib/apt/apt-helper"

// packageCache keeps Debian's packages by their checksums, so that only the first build needs the network.
type packageCache struct {
	folder   string
	download func(ctx context.Context, url, path string) error
}

func openPackageCache() (packageCache, error) {
	home, err := os.UserCacheDir()
	if err != nil {
		return packageCache{}, err
	}
	cache := packageCache{filepath.Join(home, "berth", "debian"), downloadWithHTTP}
	// apt knows this machine's proxy or mirror for Debian.
	if _, err := os.Stat(aptHelper); err == nil {
		cache.download = downloadWithApt
	}
	return cache, os.MkdirAll(cache.folder, 0o755)
}

// get returns a package's file. A mirror drops a package once it is updated, and then Debian's snapshots still have it.
func (c packageCache) get(ctx context.Context, wanted debianPackage, locked time.Time) ([]byte, error) {
	path := filepath.Join(c.folder, wanted.SHA256+".deb")
	if content, err := readChecked(path, wanted.SHA256); err == nil {
		return content, nil
	}
	var failures error
	for _, url := range []string{wanted.URL, snapshotURL(wanted.URL, locked)} {
		log.Print("Downloading ", url)
		_ = os.Remove(path) // apt would resume it
		err := c.download(ctx, url, path)
		if err == nil {
			var content []byte
			if content, err = readChecked(path, wanted.SHA256); err == nil {
				return content, nil
			}
		}
		failures = errors.Join(failures, fmt.Errorf("%s: %w", url, err))
	}
	return nil, fmt.Errorf("cannot get %s %s; `make image-lock` pins today's packages:\n%w", wanted.Name, wanted.Version, failures)
}

// snapshotURL names a time six hours after the lock, since that is how often a snapshot is taken.
func snapshotURL(url string, locked time.Time) string {
	archive, file, _ := strings.Cut(strings.TrimPrefix(url, debianMirror), "/")
	return "https://snapshot.debian.org/archive/" + archive + locked.Add(6*time.Hour).UTC().Format("/20060102T150405Z/") + file
}

func readChecked(path, checksum string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(content)); got != checksum {
		return nil, fmt.Errorf("its SHA-256 is %s, and the lock has %s", got, checksum)
	}
	return content, nil
}

func downloadWithApt(ctx context.Context, url, path string) error {
	_, err := output(exec.CommandContext(ctx, aptHelper, "download-file", url, path))
	return err
}

func downloadWithHTTP(ctx context.Context, url, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: 10 * time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
