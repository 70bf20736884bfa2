package agent

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
)

// maxJobFile bounds what is read from a file that the job wrote for the agent.
const maxJobFile = 4 << 20

// envFile returns the path of $GITLAB_ENV, which holds the "KEY=value" lines that one stage leaves for the next.
func envFile(plan *job.Plan) string { return filepath.Join(plan.TempDir, "gitlab_runner_env") }

// writeFileVariables writes each file variable, and an empty $GITLAB_ENV, to the temporary folder.
func (e *engine) writeFileVariables() error {
	for _, variable := range e.plan.Variables {
		if !variable.File {
			continue
		}
		if err := os.WriteFile(variable.Exported(e.plan.TempDir), []byte(variable.Value), 0o666); err != nil {
			return fmt.Errorf("writing the file variable %s: %w", variable.Key, err)
		}
	}
	return os.WriteFile(envFile(e.plan), nil, 0o666)
}

// changedFileVariables returns the file variables that a script has moved, removed or edited. Each stage gets them as GitLab sent them.
func (e *engine) changedFileVariables() []script.File {
	var changed []script.File
	seen := map[string]bool{}
	for _, variable := range slices.Backward(e.plan.Variables) { // of two with one name, the later wins
		if !variable.File || seen[variable.Key] {
			continue
		}
		seen[variable.Key] = true
		path := variable.Exported(e.plan.TempDir)
		if _, err := os.Stat(path); err != nil || readJobFile(path) != variable.Value {
			changed = append(changed, script.File{Path: path, Content: variable.Value})
		}
	}
	return changed
}

// environment returns the job's variables as they stand now. Of two with one name, the later wins.
func (e *engine) environment() []string {
	return append(jobVariables(e.plan, e.status), splitEnv(readUnlessLink(envFile(e.plan)), "\n")...)
}

// jobVariables returns the job's variables, without those in $GITLAB_ENV.
func jobVariables(plan *job.Plan, status jobStatus) []string {
	env := make([]string, 0, len(plan.Variables)+2)
	for _, variable := range plan.Variables {
		env = append(env, variable.Key+"="+variable.Exported(plan.TempDir))
	}
	return append(env, "CI_JOB_STATUS="+string(status), "GITLAB_ENV="+envFile(plan))
}

// readJobFile returns the text of a file that the job can tamper with. That is empty if the job has removed the file, or made it a FIFO.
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

// readUnlessLink is readJobFile, but follows no link. A script could point one at what only the helper may read.
func readUnlessLink(path string) string {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return readJobFile(path)
}

// splitEnv splits a text into "KEY=value" entries, and drops those without a valid name.
func splitEnv(text, separator string) []string {
	return slices.DeleteFunc(strings.Split(text, separator), func(entry string) bool {
		key, _, found := strings.Cut(entry, "=")
		return !found || !job.ValidName(key)
	})
}

// usualEnvironmentLimit is what Linux allows for a program's arguments and environment, with the usual stack of 8 MiB.
const usualEnvironmentLimit = 2 << 20

// explainOversizedEnv says why no program can start with these variables. It returns "" if they are small enough.
func explainOversizedEnv(env []string) string {
	var largest string
	total := 0
	for _, entry := range env {
		total += len(entry) + 1
		if len(entry) > len(largest) {
			largest = entry
		}
	}
	key, value, _ := strings.Cut(largest, "=")
	switch {
	case !job.FitsEnvironment(key, value):
		return fmt.Sprintf("no program can start while the variable %s is over %d KiB. Make it a file variable", key, job.MaxVariableSize>>10)
	case total > usualEnvironmentLimit:
		return fmt.Sprintf("no program can start with %d KiB of variables. Make the largest, such as %s, file variables", total>>10, key)
	}
	return ""
}

// expander returns a function that fills the job's variables into a text.
func (e *engine) expander() func(string) string {
	values := envMap(e.environment())
	return func(text string) string { return job.Expand(text, func(name string) string { return values[name] }) }
}
