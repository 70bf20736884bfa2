package jobspec

import (
	"encoding/json"
	"testing"

	"github.com/moby/moby/api/types/image"

	"github.com/berth-ci/berth/internal/job"
)

func TestOnlyAServiceWithASecretIsStartedByTheAgent(t *testing.T) {
	var found image.InspectResponse
	if err := json.Unmarshal([]byte(`{"Config": {"Entrypoint": ["init"], "Cmd": ["serve"]}}`), &found); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ entrypoint, command, want []string }{
		{nil, nil, []string{"init", "serve"}},
		{nil, []string{"own"}, []string{"init", "own"}},
		{[]string{"other"}, nil, []string{"other"}},
		{[]string{""}, []string{"own"}, []string{"own"}},
	} {
		j, _ := review(t, "", "is job-token")
		j.Plan.Services[0].Entrypoint, j.Plan.Services[0].Command = c.entrypoint, c.command
		equal(t, j.ServiceProcess(0, found), &job.Process{Args: c.want, Env: map[string]string{"CHOICE": "is job-token"}})
	}
	j, _ := review(t, "", "a=b")
	equal(t, j.ServiceProcess(0, found), nil)
}
