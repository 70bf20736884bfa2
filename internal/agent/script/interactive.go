package script

import (
	"os/exec"
	"path/filepath"

	"github.com/berth-ci/berth/internal/job"
)

// Interactive returns the command line of a shell that reads commands from its input. The name is a job.Shell's.
// Like a script's shell, it reads no startup file that could change the job's folder or variables, other than bashEnv.
func Interactive(name, bashEnv string) ([]string, error) {
	if name == job.PowerShell {
		pwsh, err := exec.LookPath(job.PowerShell)
		if err != nil {
			return nil, ErrNoPowerShell
		}
		return []string{pwsh, "-NoProfile", "-NoLogo"}, nil
	}
	shell, err := findShell(name)
	switch {
	case err != nil:
		return nil, err
	case filepath.Base(shell) != "bash":
		return []string{shell}, nil
	case bashEnv != "":
		return []string{shell, "--rcfile", bashEnv}, nil
	}
	return []string{shell, "--norc"}, nil
}
