package check

import (
	"os/exec"

	"github.com/berth-ci/berth/internal/config"
)

// CodeDriver marks a program of a custom executor that cannot be run.
const CodeDriver = "driver"

// checkDriver looks for the programs of a custom executor. It runs none, since each expects a job.
func (e entry) checkDriver() string {
	custom := &e.runner.Custom
	if !e.IsUsable(custom) || custom.RunExec == "" {
		e.skip("runners.custom", "the driver", tableNotUsable)
		return ""
	}
	line := "the driver's programs are on this machine"
	for _, program := range custom.Programs() {
		if *program == "" {
			continue
		}
		if _, err := exec.LookPath(*program); err != nil {
			e.Add(program, config.SeverityError, CodeDriver, "%s: %v", e.withCellPrefix("cannot be run"), err)
			line = ""
		}
	}
	return line
}
