package executor

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/berth-ci/berth/internal/version"
)

// FindAgent returns the path of a program that can be the agent on any machine of that platform.
// It looks beside this program, and falls back on this program itself if that is statically linked.
func FindAgent(ctx context.Context, system, architecture string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	foreign := filepath.Join(filepath.Dir(self), fmt.Sprintf("berth-agent-%s-%s", system, architecture))
	if system == runtime.GOOS && architecture == runtime.GOARCH {
		if sibling := SiblingAgent(ctx); sibling != "" && isStatic(sibling) {
			return sibling, nil
		}
		if running, err := version.Program(); err == nil && isStatic(running) {
			return running, nil
		}
	}
	if _, err := os.Stat(foreign); err != nil {
		return "", fmt.Errorf("there is no agent for %s/%s: build ./cmd/berth-agent with CGO_ENABLED=0 GOOS=%[1]s GOARCH=%[2]s, and put it at %s", system, architecture, foreign)
	}
	return foreign, nil
}

// SiblingAgent returns the berth-agent beside this program, or "" unless there is one of the same build that runs here.
func SiblingAgent(ctx context.Context) string {
	self, err := os.Executable()
	if err != nil {
		return ""
	}
	for _, name := range []string{"berth-agent", "berth-agent-" + runtime.GOOS + "-" + runtime.GOARCH} {
		sibling := filepath.Join(filepath.Dir(self), name)
		if said, err := exec.CommandContext(ctx, sibling, "--version").Output(); err == nil && string(bytes.TrimSpace(said)) == "berth-agent "+version.String() {
			return sibling
		}
	}
	return ""
}

// isStatic reports whether a program needs no dynamic loader, and so runs in any image.
func isStatic(program string) bool {
	file, err := elf.Open(program)
	if err != nil {
		return runtime.GOOS != "linux"
	}
	defer file.Close()
	return !slices.ContainsFunc(file.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP })
}

// AgentFile is an agent's program that is open to be copied to a machine or an image.
type AgentFile struct {
	*io.SectionReader
	io.Closer
	// Checksum is the SHA-256 of the program. Copies are named after it, so that each build is copied once and disturbs no other.
	Checksum []byte
}

// OpenAgent opens the program at a path that FindAgent has returned.
func OpenAgent(path string) (*AgentFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &AgentFile{SectionReader: io.NewSectionReader(file, 0, size), Closer: file, Checksum: hash.Sum(nil)}, nil
}
