package job

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/joblog"
)

// RecordVersion is the format that this release writes. Every later release must read it.
const RecordVersion = 1

// Record is what any manager, of any release, needs to adopt a job that another one started.
type Record struct {
	Version       int           `json:"version"`
	ID            int64         `json:"id"`
	Token         string        `json:"token"`
	URL           string        `json:"url"`
	Project       string        `json:"project"`
	Name          string        `json:"name,omitempty"`
	Stage         string        `json:"stage,omitempty"`
	Cell          string        `json:"cell,omitempty"`
	ConcurrentIDs ConcurrentIDs `json:"seat"`
	Accepted      time.Time     `json:"accepted"`
	Deadline      time.Time     `json:"deadline"`

	Masks          []string               `json:"masks,omitempty"`
	TokenPrefixes  []string               `json:"token_prefixes,omitempty"`
	Timestamps     bool                   `json:"timestamps,omitempty"`
	DebugTrace     bool                   `json:"debug_trace,omitempty"`
	DebugServices  bool                   `json:"debug_services,omitempty"`
	FailureReasons []gitlab.FailureReason `json:"failure_reasons,omitempty"`
}

const defaultTimeout = 2 * time.Hour

// NewRecord returns the record of a job that was just accepted. It suffices to fail the job, whatever the payload lacks.
func NewRecord(payload *gitlab.Payload, url string, accepted time.Time) Record {
	timeout := defaultTimeout
	if seconds := payload.RunnerInfo.Timeout; seconds > 0 {
		timeout = time.Duration(min(seconds, 1<<31-1)) * time.Second
	}
	record := Record{
		Version:        RecordVersion,
		ID:             payload.ID,
		Token:          payload.Token,
		URL:            url,
		Project:        projectPath(payload),
		Name:           payload.JobInfo.Name,
		Stage:          payload.JobInfo.Stage,
		Accepted:       accepted,
		Deadline:       accepted.Add(timeout),
		Masks:          []string{payload.Token},
		TokenPrefixes:  payload.Features.TokenMaskPrefixes,
		Timestamps:     true,
		FailureReasons: payload.Features.FailureReasons,
	}
	for _, variable := range payload.Variables {
		if variable.Masked {
			record.Masks = append(record.Masks, variable.Value)
		}
	}
	return record
}

// DecodeRecord reads a record. Later formats only add fields, so it reads theirs too.
func DecodeRecord(data []byte) (Record, error) {
	var record Record
	if err := json.Unmarshal(data, &record); err != nil {
		return Record{}, fmt.Errorf("reading the job's record: %w", err)
	}
	if record.Version < 1 || record.ID == 0 || record.Token == "" {
		return Record{}, fmt.Errorf("the record of job %d lacks its version, id or token", record.ID)
	}
	return record, nil
}

// WebURL returns the job's address in GitLab, or "".
func (r Record) WebURL() string {
	server, err := url.Parse(gitlab.PublicURL(r.URL))
	if err != nil || r.Project == "" {
		return ""
	}
	// Project comes from the repository's address, so it begins with GitLab's relative URL root too.
	project := strings.TrimPrefix("/"+r.Project, server.Path+"/")
	return server.JoinPath(project, "-", "jobs", strconv.FormatInt(r.ID, 10)).String()
}

// TokenExpiry returns the moment after which GitLab takes nothing more for the job.
func (r Record) TokenExpiry() time.Time { return r.Deadline.Add(gitlab.TokenGrace) }

// LogOptions returns how lines are masked and stamped for this job.
func (r Record) LogOptions() joblog.Options {
	return joblog.Options{Secrets: r.Masks, TokenPrefixes: r.TokenPrefixes, Timestamps: r.Timestamps}
}

// Mask hides the job's secrets in text.
func (r Record) Mask(text string) string { return joblog.Mask(text, r.Masks, r.TokenPrefixes) }

// Owner names the runner that jobs belong to. It survives a new token and a new manager, and fits a label or file name.
type Owner string

// NewOwner derives the name from GitLab's address and the runner's id there.
func NewOwner(url string, runnerID int64) Owner {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s\n%d", url, runnerID))
	return Owner(hex.EncodeToString(sum[:5]))
}

// ForCell returns a name for what one cell has to itself, in a store that all share.
func (o Owner) ForCell(cell string) Owner {
	if cell == "" {
		return o
	}
	return NewOwner(string(o)+"\n"+cell, 0)
}

// projectPath returns the repository's path on the server. It never leaves the folder that it is joined to.
func projectPath(payload *gitlab.Payload) string {
	name := payload.JobInfo.ProjectFullPath
	if repository, err := url.Parse(payload.GitInfo.RepoURL); err == nil && repository.Path != "" {
		name = strings.TrimSuffix(strings.TrimRight(repository.Path, "/"), ".git")
	}
	return cmp.Or(path.Clean("/" + name)[1:], "project-"+strconv.FormatInt(payload.JobInfo.ProjectID, 10))
}
