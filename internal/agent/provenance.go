package agent

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"os"
	"strconv"
	"time"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/version"
)

// provenanceStatement is an in-toto statement of SLSA provenance, version 1.
type provenanceStatement struct {
	Type          string     `json:"_type"`
	PredicateType string     `json:"predicateType"`
	Subject       []resource `json:"subject"`
	Predicate     struct {
		BuildDefinition struct {
			BuildType            string            `json:"buildType"`
			ExternalParameters   map[string]string `json:"externalParameters"`
			InternalParameters   map[string]string `json:"internalParameters"`
			ResolvedDependencies []resource        `json:"resolvedDependencies"`
		} `json:"buildDefinition"`
		RunDetails struct {
			Builder struct {
				ID      string            `json:"id"`
				Version map[string]string `json:"version"`
			} `json:"builder"`
			Metadata struct {
				InvocationID string    `json:"invocationId"`
				StartedOn    time.Time `json:"startedOn"`
				FinishedOn   time.Time `json:"finishedOn"`
			} `json:"metadata"`
		} `json:"runDetails"`
	} `json:"predicate"`
}

// resource is an in-toto resource descriptor.
type resource struct {
	Name   string            `json:"name,omitempty"`
	URI    string            `json:"uri,omitempty"`
	Digest map[string]string `json:"digest"`
}

// writeProvenance writes a provenance statement for the regular files among names to a file of the project folder.
// It names the job's variables, but gives no value.
func (e *engine) writeProvenance(ctx context.Context, root *os.Root, names []string, filename string) error {
	s := provenanceStatement{Type: "https://in-toto.io/Statement/v1", PredicateType: "https://slsa.dev/provenance/v1"}
	digests, err := archive.Digests(ctx, root, names)
	if err != nil {
		return err
	}
	for _, digest := range digests {
		s.Subject = append(s.Subject, resource{Name: digest.Name, Digest: map[string]string{"sha256": hex.EncodeToString(digest.Sum)}})
	}
	expand := e.expander()
	id := strconv.FormatInt(e.plan.Record.ID, 10)

	build := &s.Predicate.BuildDefinition
	build.BuildType = "https://github.com/berth-ci/berth/blob/main/docs/jobs.md#artifacts"
	build.ExternalParameters = map[string]string{"source": expand("$CI_PROJECT_URL"), "entryPoint": expand("$CI_JOB_NAME")}
	for _, variable := range e.plan.Variables {
		build.ExternalParameters[variable.Key] = ""
	}
	build.InternalParameters = map[string]string{"job": id, "architecture": version.Platform}
	build.ResolvedDependencies = []resource{{
		URI:    expand("$CI_PROJECT_URL"),
		Digest: map[string]string{"gitCommit": expand("$CI_COMMIT_SHA")},
	}}

	run := &s.Predicate.RunDetails
	run.Builder.ID = expand("$CI_PROJECT_URL/-/runners/$CI_RUNNER_ID")
	run.Builder.Version = map[string]string{"berth": version.Release}
	run.Metadata.InvocationID = id
	run.Metadata.StartedOn = e.plan.Record.Accepted.UTC()
	run.Metadata.FinishedOn = time.Now().UTC()

	encoded, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	_ = root.Remove(filename) // it may be a link to one of the artifacts
	return root.WriteFile(filename, encoded, 0o666)
}
