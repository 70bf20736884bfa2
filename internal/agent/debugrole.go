package agent

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/berth-ci/berth/internal/agent/debugshell"
	"github.com/berth-ci/berth/internal/agent/script"
)

// exitCommandNotFound is a shell's exit code for a command that does not exist.
const exitCommandNotFound = 127

var (
	errJobNotRunning   = errors.New("the job has ended, or has not made its folder yet")
	errCommandNotFound = errors.New("command not found")
)

// execDebugShell replaces this process with a shell in the job, or with the command in args. It returns only if that fails.
func execDebugShell(args []string) error {
	flags := flag.NewFlagSet("debug", flag.ContinueOnError)
	nameOnHost := flags.String("job", "", "the job, if it runs on this host and not in this container")
	if err := flags.Parse(args); err != nil {
		return err
	}
	specFile, err := findDebugShell(*nameOnHost)
	if err != nil {
		return err
	}
	spec, err := debugshell.Read(specFile)
	if errors.Is(err, fs.ErrNotExist) {
		return errJobNotRunning
	}
	if err != nil {
		return err
	}
	if *nameOnHost == "" {
		spec.BaseEnv = append(os.Environ(), splitEnv(readJobFile(buildEnvFile), "\x00")...)
	}
	env := debugEnv(spec, os.Getenv("TERM"), readJobFile(spec.EnvFile))
	if err := os.Chdir(spec.Dir); err != nil {
		err = fmt.Errorf("the job's folder cannot be entered: %w", err)
		if flags.NArg() > 0 { // a person can go elsewhere, but a command would act on the wrong files
			return err
		}
		fmt.Fprintln(os.Stderr, "berth-agent:", err)
	}
	if flags.NArg() > 0 {
		return execWith(env, flags.Args())
	}
	// As for a script, the job's own PATH has no say in which shell it gets.
	if err := os.Setenv("PATH", envMap(spec.BaseEnv)["PATH"]); err != nil {
		return err
	}
	shell, err := script.Interactive(spec.Shell, envMap(env)["BASH_ENV"])
	if err != nil {
		return err
	}
	return execWith(env, shell)
}

// findDebugShell returns the file with the Spec of this account's job of that name, or with no name that of this container's job.
func findDebugShell(nameOnHost string) (string, error) {
	if nameOnHost == "" {
		return debugSpecFile, nil
	}
	number, _, _ := strings.Cut(nameOnHost, "-")
	jobID, _ := strconv.ParseInt(number, 10, 64) // no job has the id 0
	found, err := debugshell.FindOnHost(debugshell.LinkDir, jobID)
	if err != nil {
		return "", err
	}
	for _, each := range found {
		if each.Name == nameOnHost && each.UID == os.Geteuid() {
			return each.SpecFile, nil
		}
	}
	return "", errJobNotRunning
}

// debugEnv returns a shell's whole environment, given the type of its terminal and the text of $GITLAB_ENV. Each name is in it once.
func debugEnv(spec debugshell.Spec, terminal, envFileText string) []string {
	own := []string{"PWD=" + spec.Dir}
	if terminal != "" {
		own = append(own, "TERM="+terminal)
	}
	var env []string
	for key, value := range envMap(slices.Concat(spec.BaseEnv, own, spec.Variables, splitEnv(envFileText, "\n"))) {
		env = append(env, key+"="+value)
	}
	slices.Sort(env)
	return script.FilterEnv(env)
}

// execWith replaces this process with a command that has only that environment, and is found by its PATH.
func execWith(env, args []string) error {
	if err := os.Setenv("PATH", envMap(env)["PATH"]); err != nil {
		return err
	}
	program, err := exec.LookPath(args[0])
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: %w", args[0], errCommandNotFound)
	case err != nil && !errors.Is(err, exec.ErrDot):
		return err
	}
	err = syscall.Exec(program, args, env)
	if tooLarge := explainOversizedEnv(env); tooLarge != "" && errors.Is(err, syscall.E2BIG) {
		return errors.New(tooLarge)
	}
	return fmt.Errorf("%s: %w", program, err)
}
