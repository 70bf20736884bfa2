// Package driver speaks gitlab-runner's protocol with the programs of a custom executor: their environment, their exit codes,
// the JSON of config_exec, and how they are stopped. It also sees to it that cleanup_exec runs once, whichever process dies.
package driver

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// The exit codes by which a driver says whose fault a failure is.
const (
	buildFailureExitCode  = 1
	systemFailureExitCode = 2
)

// Dir is the temporary folder of one attempt at an environment. It is the working folder and the TMPDIR of the driver's programs.
type Dir string

// NewDir makes the folder, with the job as GitLab sent it.
func NewDir(jobResponse []byte) (Dir, error) {
	path, err := os.MkdirTemp("", "custom-executor")
	if err != nil {
		return "", err
	}
	dir := Dir(path)
	if err := os.WriteFile(dir.responseFile(), jobResponse, 0o600); err != nil {
		return "", errors.Join(err, os.RemoveAll(path))
	}
	return dir, nil
}

func (d Dir) responseFile() string { return filepath.Join(string(d), "response.json") }

func (d Dir) exitCodeFile() string { return filepath.Join(string(d), "build_exit_code") }

// Command returns a program's process, in a group of its own. It has the agent's environment, the protocol's variables, and env.
func (d Dir) Command(program job.Program, agentEnv, env []string) *exec.Cmd {
	cmd := exec.Command(program.Path, program.Args...)
	cmd.Dir = string(d)
	cmd.Env = slices.Concat(agentEnv, []string{
		"PWD=" + string(d),
		"TMPDIR=" + string(d),
		"BUILD_FAILURE_EXIT_CODE=" + strconv.Itoa(buildFailureExitCode),
		"SYSTEM_FAILURE_EXIT_CODE=" + strconv.Itoa(systemFailureExitCode),
		"BUILD_EXIT_CODE_FILE=" + d.exitCodeFile(),
		"JOB_RESPONSE_FILE=" + d.responseFile(),
	}, env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// Env returns what a driver is told of the job, as "KEY=value" entries. A file variable has its content, since its file is in the environment.
func Env(plan *job.Plan, jobEnv map[string]string, status string) []string {
	var env []string
	for _, key := range slices.Sorted(maps.Keys(jobEnv)) {
		env = append(env, key+"="+jobEnv[key])
	}
	const prefix = "CUSTOM_ENV_"
	for _, variable := range plan.Variables {
		if variable.Key == "CI_JOB_IMAGE" && variable.Value == "" { // a driver may test whether it is set
			continue
		}
		env = append(env, prefix+variable.Key+"="+variable.Value)
	}
	return append(env, prefix+"CI_JOB_STATUS="+status, prefix+"CI_JOB_SERVICES="+plan.Driver.Services)
}

// TakeExitCode returns the job's exit code after a program has ended with that status. An error is a failure of the driver's own.
// It removes BUILD_EXIT_CODE_FILE, so that no later stage gets this one's code.
func (d Dir) TakeExitCode(status int) (int, error) {
	written, err := os.ReadFile(d.exitCodeFile())
	_ = os.Remove(d.exitCodeFile())
	switch {
	case status == 0:
		return 0, nil
	case status == systemFailureExitCode:
		return 0, errors.New("it reported a system failure")
	case status != buildFailureExitCode:
		return 0, fmt.Errorf("it ended with exit code %d, which is neither BUILD_FAILURE_EXIT_CODE nor SYSTEM_FAILURE_EXIT_CODE", status)
	case errors.Is(err, fs.ErrNotExist):
		return buildFailureExitCode, nil
	case err != nil:
		return 0, err
	}
	firstLine, _, _ := strings.Cut(string(written), "\n")
	code, err := strconv.Atoi(strings.TrimSpace(firstLine))
	if err != nil {
		return 0, errors.New("it reported a build failure, and BUILD_EXIT_CODE_FILE holds no number")
	}
	if code == 0 { // the build has failed all the same
		return buildFailureExitCode, nil
	}
	return code, nil
}

// Stop ends a program's process group: with SIGTERM, and with SIGKILL once ended is closed or the graceful timeout has passed.
// It returns false if the program has outlasted both timeouts.
func Stop(group int, ended <-chan struct{}, timeouts job.KillTimeouts) bool {
	await := func(limit time.Duration) bool {
		select {
		case <-ended:
			return true
		case <-time.After(limit):
			return false
		}
	}
	_ = syscall.Kill(-group, syscall.SIGTERM)
	await(timeouts.Graceful)
	_ = syscall.Kill(-group, syscall.SIGKILL)
	return await(timeouts.Force)
}
