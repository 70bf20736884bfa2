package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	module      = "github.com/berth-ci/berth"
	description = "A GitLab CI runner for fleets"
	// exampleImage is what the operator's manifests name if the build is not told where the image will be.
	exampleImage = "registry.example.com/berth"
)

// linuxArchitectures are those of the image and of the agents.
var linuxArchitectures = []string{"amd64", "arm64"}

type platform struct{ os, architecture string }

func (p platform) String() string { return p.os + "-" + p.architecture }

func parsePlatforms(names []string) ([]platform, error) {
	var platforms []platform
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		system, architecture, ok := strings.Cut(name, "-")
		if !ok {
			return nil, fmt.Errorf("the platform %q is not written like linux-amd64", name)
		}
		platforms = append(platforms, platform{system, architecture})
	}
	if len(platforms) == 0 {
		return nil, errors.New("name at least one platform")
	}
	return platforms, nil
}

// release is all that the files depend on, beside the source and the version of Go.
type release struct {
	source, folder    string
	version, revision string
	time              time.Time
	image             string
	platforms         []platform

	programs programs
	// checksums has each file that was written, by name.
	checksums map[string][sha256.Size]byte
}

func (r *release) path(name string) string { return filepath.Join(r.source, name) }

func (r *release) imageFile() string { return "berth-" + r.version + "-image.tar" }
func (r *release) chartFile() string { return "berth-" + r.version + ".tgz" }

// linuxPlatforms returns the platforms that get packages and an image.
func (r *release) linuxPlatforms() []platform {
	return slices.DeleteFunc(slices.Clone(r.platforms), func(p platform) bool {
		return p.os != "linux" || !slices.Contains(linuxArchitectures, p.architecture)
	})
}

// build writes every file, or only "archives" or "image".
func (r *release) build(ctx context.Context, only string) error {
	if r.version == "" {
		return errors.New("-version is required")
	}
	if r.image == "" {
		r.image = exampleImage
	}
	if _, err := parseRepository(r.image); err != nil {
		return err
	}
	compile := func() error { return r.compile(ctx) }
	writeImage := func() error { return r.writeImage(ctx) }
	var steps []func() error
	switch only {
	case "":
		// The chart is first, since a mistake in it shows at once.
		steps = append(steps, r.writeChart, r.writeManual, compile, r.writeArchives, r.writePackages, writeImage, r.writeSBOM)
	case "archives":
		steps = append(steps, compile, r.writeArchives)
	case "image":
		r.platforms = r.linuxPlatforms()
		steps = append(steps, compile, writeImage)
	default:
		return fmt.Errorf("-only must be archives or image, not %q", only)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return r.writeChecksums()
}

func (r *release) write(name string, content []byte) error {
	if err := os.MkdirAll(r.folder, 0o755); err != nil {
		return err
	}
	if r.checksums == nil {
		r.checksums = map[string][sha256.Size]byte{}
	}
	r.checksums[name] = sha256.Sum256(content)
	path := filepath.Join(r.folder, name)
	log.Print("Writing ", path)
	return os.WriteFile(path, content, 0o644)
}

func (r *release) writeChecksums() error {
	var lines []byte
	for _, name := range slices.Sorted(maps.Keys(r.checksums)) {
		lines = fmt.Appendf(lines, "%x  %s\n", r.checksums[name], name)
	}
	return r.write("SHA256SUMS", lines)
}
