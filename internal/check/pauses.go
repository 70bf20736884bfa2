package check

import (
	"context"
	"slices"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pause"
)

// CodePaused marks a pause of one of the config's entries or cells.
const CodePaused = "paused"

// AddPauses reads the file of pauses beside a whole config. It notes those of the config's entries, and reports a file that would stop `run`.
func (r *Report) AddPauses(ctx context.Context) {
	if r.Form != "" || len(r.reviews) != 1 || r.reviews[0].Config == nil { // no manager reads this file as it is
		return
	}
	file := pause.FileBeside(r.Path)
	add := func(severity config.Severity, code, message string) {
		r.fileFindings = append(r.fileFindings, config.Finding{File: file.String(), Severity: severity, Code: code, Message: message})
	}
	pauses, err := file.List(ctx)
	if err != nil {
		add(config.SeverityError, CodeUnreadable, "`berth run` does not start: "+err.Error())
	}
	for _, each := range pauses {
		isPaused := func(runner config.Runner) bool { return runner.Label() == each.Runner }
		if slices.ContainsFunc(r.reviews[0].Config.Runners, isPaused) { // other configs in the folder share the file
			add(config.SeverityInfo, CodePaused, each.String())
		}
	}
}
