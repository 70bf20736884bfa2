package guest

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/version"
)

// PackedAgent is an agent's program, compressed and in lines of base64.
type PackedAgent string

// PackAgent returns the agent for a platform: this program, or for another platform the build that is beside it.
func PackAgent(platform Platform) (PackedAgent, error) {
	program, err := openAgent(platform)
	if err != nil {
		return "", err
	}
	defer program.Close()
	var compressed bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	_, err = io.Copy(compressor, program)
	if err := errors.Join(err, compressor.Close()); err != nil {
		return "", fmt.Errorf("reading the agent for %s: %w", platform, err)
	}
	// A terminal takes no line over 4 KiB.
	const bytesInLine = 768
	var lines strings.Builder
	for chunk := range slices.Chunk(compressed.Bytes(), bytesInLine) {
		lines.WriteString(base64.StdEncoding.EncodeToString(chunk))
		lines.WriteByte('\n')
	}
	return PackedAgent(lines.String()), nil
}

func openAgent(platform Platform) (*os.File, error) {
	if platform.String() == version.Platform {
		self, err := version.Program()
		if err != nil {
			return nil, err
		}
		return os.Open(self)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// The guest names its platform, so the name must not lead out of the folder.
	dir, name := filepath.Dir(self), "berth-agent-"+platform.OS+"-"+platform.Arch
	program, err := os.OpenInRoot(dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missingAgent(platform, "the manager has none to send it at "+filepath.Join(dir, name))
	}
	return program, err
}

// CannotInstall returns the failure of a job whose guest was sent an agent, and still has none.
func CannotInstall(platform Platform, copyPath string) *job.Failure {
	return missingAgent(platform, "the one that it was sent does not run. That takes base64, gzip, and the right to write and run "+copyPath)
}

// WithSizeAdvice adds advice to the error of a stage that did not start while its script held the agent.
func (a PackedAgent) WithSizeAdvice(err error) error {
	failure := *job.AsFailure(err)
	failure.Message += fmt.Sprintf(". The script held Berth's agent, which is %d MiB. If that is too much for the driver, "+
		"install berth-agent %s on the PATH of its environment", len(a)>>20, version.Release)
	if _, isFinal := errors.AsType[*job.Failure](err); isFinal {
		return &failure
	}
	return errors.New(failure.Message)
}

func missingAgent(platform Platform, why string) *job.Failure {
	return job.Failf(gitlab.ConfigurationError, "the driver's environment has no agent for the checkout, caches and artifacts, and %s. "+
		"Install berth-agent %s for %s on its PATH", why, version.Release, platform)
}
