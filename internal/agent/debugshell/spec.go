// Package debugshell starts a shell in a running job, with the job's folder and variables.
//
// The job's agent writes a Spec to a file that goes with the job, and another process reads it and becomes the shell.
// Nothing is asked of the agent, so the right to open a shell is the right to run a process where the job's scripts run.
package debugshell

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
)

// Spec says how to start a shell like that of the job's scripts.
// On a host another release may read it, so later formats only add fields.
type Spec struct {
	// Shell is a job.Shell's Name.
	Shell string `json:"shell"`
	Dir   string `json:"dir"`
	// BaseEnv is what a script has before the job's variables. It is empty in a container, which has its own.
	BaseEnv []string `json:"base_env,omitempty"`
	// Variables are "KEY=value" entries. Of two with one name, the later wins.
	Variables []string `json:"variables"`
	// EnvFile is $GITLAB_ENV, whose entries come last.
	EnvFile string `json:"env_file"`
}

// Write makes the file appear whole. It replaces whatever the job has put at that path, and follows no link there.
func (s Spec) Write(path string, mode os.FileMode) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path))
	if err != nil {
		return err
	}
	err = errors.Join(json.NewEncoder(file).Encode(s), file.Chmod(mode), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// Read reads what Write wrote.
func Read(path string) (spec Spec, err error) {
	encoded, err := os.ReadFile(path)
	if err != nil {
		return Spec{}, err
	}
	err = json.Unmarshal(encoded, &spec)
	return spec, err
}
