package main

import (
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

func TestRunSingleNamesTheFlagThatIsWrong(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	const connection = "run-single -u https://127.0.0.1:1 -t glrt-hidden "
	w.fails("run-single", "--url ($CI_SERVER_URL) is required, unless --runner")
	w.fails(connection, "--executor ($RUNNER_EXECUTOR) is required")
	w.fails(connection+"--executor shel", "--executor")
	w.fails(connection+"--executor shell --output-limit much", "--output-limit: must be a whole number")
	w.fails(connection+"--executor shell --max-builds -1", "must not be negative")
	w.fails(connection+"--executor instance", "runners.autoscaler.plugin: ")
	w.fails("run-single --runner absent", "file does not exist")
	if help := w.succeeds("run-single --help", "--wait-timeout", "kubernetes"); strings.Contains(help, "legacy") {
		t.Errorf("the help offers flags of register:\n%s", help)
	}
}
