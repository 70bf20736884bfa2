package agent

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth-ci/berth/internal/job"
)

// maxJobFile bounds what is read from a file that the job wrote for the agent.
const maxJobFile = 4 << 20

// envFile is $GITLAB_ENV: the "KEY=value" lines that one stage leaves for the next.
func (e *engine) envFile() string { return filepath.Join(e.plan.TempDir, "gitlab_runner_env") }

func (e *engine) writeFileVariables() error {
	for _, variable := range e.plan.Variables {
		if !variable.File {
			continue
		}
		if err := os.WriteFile(variable.Exported(e.plan.TempDir), []byte(variable.Value), 0o666); err != nil {
			return fmt.Errorf("writing the file variable %s: %w", variable.Key, err)
		}
	}
	return os.WriteFile(e.envFile(), nil, 0o666)
}

// environment returns the job's variables as they stand now. Of two with one name, the later wins.
func (e *engine) environment() []string {
	env := make([]string, 0, len(e.plan.Variables)+2)
	for _, variable := range e.plan.Variables {
		env = append(env, variable.Key+"="+variable.Exported(e.plan.TempDir))
	}
	env = append(env, "CI_JOB_STATUS="+e.status, "GITLAB_ENV="+e.envFile())
	return append(env, readAssignments(e.envFile(), "\n")...)
}

// readJobFile returns nothing for a file that the job has removed, or made a pipe.
func readJobFile(path string) string {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := io.ReadAll(io.LimitReader(file, maxJobFile))
	return string(text)
}

// readAssignments returns the "KEY=value" entries of a file. A link could lead to what only the helper may read.
func readAssignments(path, separator string) []string {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	return slices.DeleteFunc(strings.Split(readJobFile(path), separator), func(entry string) bool {
		key, _, found := strings.Cut(entry, "=")
		return !found || !job.ValidName(key)
	})
}

// expander returns a function that fills variables into paths and names.
func (e *engine) expander() func(string) string {
	values := map[string]string{}
	for _, entry := range e.environment() {
		key, value, _ := strings.Cut(entry, "=")
		values[key] = value
	}
	return func(text string) string { return job.Expand(text, func(name string) string { return values[name] }) }
}
