package main

import (
	"encoding/json"
	"fmt"
	"os"
	"time"
)

const lockPath = "tools/release/image.lock.json"

// lock pins the Debian packages of the image, so that a commit always gives the same one.
type lock struct {
	Updated time.Time `json:"updated"`
	// Packages are by architecture.
	Packages map[string][]debianPackage `json:"packages"`
}

type debianPackage struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Architecture may be "all".
	Architecture string `json:"architecture"`
	// Source is the source package, under whose name Debian reports vulnerabilities.
	Source string `json:"source"`
	URL    string `json:"url"`
	SHA256 string `json:"sha256"`
}

func readLock(path string) (lock, error) {
	var locked lock
	content, err := os.ReadFile(path)
	if err != nil {
		return locked, err
	}
	if err := json.Unmarshal(content, &locked); err != nil {
		return locked, fmt.Errorf("%s: %w", path, err)
	}
	return locked, nil
}

func (l lock) write(path string) error {
	content, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(content, '\n'), 0o644)
}
