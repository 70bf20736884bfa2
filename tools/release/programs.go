package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
)

// programs are the compiled berth for each platform, and berth-agent for each Linux architecture.
type programs struct {
	berth map[platform][]byte
	agent map[string][]byte
}

// of returns what is installed on a platform. It has both agents, since a pool's machines may have either architecture.
func (p programs) of(target platform) tree {
	files := tree{"berth": executable(p.berth[target])}
	for architecture, agent := range p.agent {
		files["berth-agent-linux-"+architecture] = executable(agent)
	}
	return files
}

func (r *release) compile(ctx context.Context) (err error) {
	r.programs = programs{berth: map[platform][]byte{}, agent: map[string][]byte{}}
	for _, architecture := range linuxArchitectures {
		if r.programs.agent[architecture], err = r.goBuild(ctx, "berth-agent", platform{"linux", architecture}); err != nil {
			return err
		}
	}
	for _, target := range r.platforms {
		if r.programs.berth[target], err = r.goBuild(ctx, "berth", target); err != nil {
			return err
		}
	}
	return nil
}

func (r *release) goBuild(ctx context.Context, name string, target platform) ([]byte, error) {
	log.Printf("Compiling %s for %s", name, target)
	folder, err := os.MkdirTemp("", "berth-release-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(folder) }()

	program := filepath.Join(folder, name)
	linkerFlags := "-s -w -X " + module + "/internal/version.revision=" + r.revision
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags", linkerFlags, "-o", program, "./cmd/"+name)
	cmd.Dir = r.source
	cmd.Stderr = os.Stderr
	// These override the settings of this machine that would change the program.
	cmd.Env = append(os.Environ(), "GOOS="+target.os, "GOARCH="+target.architecture,
		"CGO_ENABLED=0", "GOFLAGS=-buildvcs=false", "GOWORK=off", "GOAMD64=v1", "GOARM64=v8.0")
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("compiling %s for %s: %w", name, target, err)
	}
	return os.ReadFile(program)
}
