package check

import (
	"strings"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
)

const dockerTable = "runners.docker"

func (e entry) adviseOnDocker() {
	d := &e.runner.Docker
	e.adviseOnPatterns(d.AllowedImages, "image")
	e.adviseOnPatterns(d.AllowedServices, "service")
	if !d.Privileged && len(d.AllowedPrivilegedImages) > 0 {
		e.warn(&d.AllowedPrivilegedImages, config.CodeNoEffect, "has no effect without privileged = true")
	}
	if !e.IsUsable(d) {
		return
	}
	if _, err := jobspec.NewTemplate(e.runner); err != nil {
		for line := range strings.Lines(err.Error()) {
			key, problem, _ := strings.Cut(strings.TrimSpace(line), ": ")
			e.AddAt(e.runner, key, config.SeverityError, config.CodeInvalidValue, problem)
		}
	}
}
