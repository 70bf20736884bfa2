// Package guest is how an agent on the manager's host has a stage run by another agent inside a driver's environment, the guest.
//
// The two may share no disk and no network. So the stage's Request is in the script that run_exec gets, and so is the agent itself
// if the guest has none. The Reply is a line of that script's output.
package guest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"

	"github.com/berth-ci/berth/internal/job"
)

// Stage is one of gitlab-runner's stages, by the name that run_exec gets.
type Stage string

// The stages that are not the job's own scripts.
const (
	PrepareScript            Stage = "prepare_script"
	GetSources               Stage = "get_sources"
	RestoreCache             Stage = "restore_cache"
	DownloadArtifacts        Stage = "download_artifacts"
	ArchiveCache             Stage = "archive_cache"
	ArchiveCacheOnFailure    Stage = "archive_cache_on_failure"
	UploadArtifactsOnSuccess Stage = "upload_artifacts_on_success"
	UploadArtifactsOnFailure Stage = "upload_artifacts_on_failure"
	CleanupFileVariables     Stage = "cleanup_file_variables"
)

// Request is a stage for the guest's agent to run. Like the Plan, it is private to a release.
type Request struct {
	// Marker comes first. If a driver prints the script, the rest of the line is then taken out as a damaged reply:
	// it has the job's secrets in an encoding that no mask matches.
	Marker Marker
	Stage  Stage
	// Status is CI_JOB_STATUS.
	Status string
	// Plan is encoded, and has no Driver.
	Plan []byte
}

// ReadRequest reads a request from the agent's standard input.
func ReadRequest(input io.Reader) (request Request, err error) {
	if err := json.NewDecoder(input).Decode(&request); err != nil {
		return Request{}, fmt.Errorf("reading the stage's request: %w", err)
	}
	return request, nil
}

// Result is how the guest's agent has ended a stage.
type Result struct {
	Failure *job.Failure `json:",omitempty"`
	// Caches has phrases for the summary at the end of the log.
	Caches []string `json:",omitempty"`
}

// WriteResult prints the reply that holds a result.
func (m Marker) WriteResult(w io.Writer, result Result) error {
	encoded, _ := json.Marshal(result)
	_, err := fmt.Fprintf(w, "%s%s %s\n", m, wordResult, base64.StdEncoding.EncodeToString(encoded))
	return err
}
