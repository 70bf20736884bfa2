// Package job holds what a manager and an agent tell each other: the Plan of a job, its Record, and its Outcome.
// Package planner makes the Plan.
package job

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/joblog"
	"github.com/berth-ci/berth/internal/version"
)

// Plan is a job with every decision made. The job can read it, so it holds nothing that the job may not have.
// Its format is private to a release.
type Plan struct {
	Record Record
	GitLab gitlab.Endpoint
	// ContactTimeout is how long the agent tries to get any answer from GitLab before it gives up.
	ContactTimeout time.Duration
	// StartTimeout is how long the agent waits for the job's other containers.
	StartTimeout time.Duration

	// Preamble is what the manager tried to put in the log. The agent sends it again if it did not arrive.
	Preamble []byte
	// Warnings are for the preamble.
	Warnings []string `json:"-"`
	// Notes are for the preamble too, and say what the job has changed about its surroundings.
	Notes    []string `json:"-"`
	LogLimit int64
	Sections bool

	ProjectDir string
	// SharesProjectDir lets the job run in the project folder beside other jobs that make no checkout.
	SharesProjectDir bool
	// KeepsProjectDir means that a later job may find the project folder as this one leaves it.
	KeepsProjectDir bool
	// CleansUp removes what the job has left in the project folder, at its end.
	CleansUp bool
	// OnlyOwnerWrites gives the helper a umask of 022 rather than 0.
	OnlyOwnerWrites bool
	// TempDir holds file variables and git's credentials until the job ends.
	TempDir   string
	Variables []Variable
	Shell     Shell
	Source    Source

	Steps       []gitlab.Step
	StepRunner  StepRunner
	AfterScript []string
	// AfterScriptCounts lets a failing after_script fail the job.
	AfterScriptCounts bool
	// ScriptTimeout and AfterScriptTimeout are 0 where only the job's deadline applies.
	ScriptTimeout      time.Duration
	AfterScriptTimeout time.Duration
	// SessionTimeout is how long a web terminal keeps the job running after its stages. It is 0 for a job that has none.
	SessionTimeout time.Duration `json:",omitzero"`
	// MemoryAdvice says how to give the job more memory.
	MemoryAdvice string
	Requests     Requests

	Caches       []Cache
	CachePacking Packing
	// ArchivesDir is where the host keeps copies of the caches that are in the bucket. It is empty if it keeps none.
	ArchivesDir string
	// IncrementalCaches means that the caches' objects may have deltas.
	IncrementalCaches bool
	// Protected keeps the job's reused volumes, and the caches that its host keeps, apart from those of other branches.
	Protected bool
	// MaxCacheSize is the largest archive that goes to the bucket, in bytes. 0 is no limit.
	MaxCacheSize    int64
	Dependencies    []gitlab.Dependency
	Artifacts       []gitlab.Artifact
	ArtifactPacking Packing
	// Provenance adds a statement of how the job's archive was made.
	Provenance bool

	// Build is zero, and there are no Services, where jobs do not run in containers.
	Build    Container
	Services []Container
	Logins   Logins
	// PullSecret is a Docker config with the logins for just those images, where a kubelet pulls them.
	PullSecret []byte `json:"-"`
	Keep       Keep   `json:",omitzero"`

	// Driver is nil unless the executor is custom.
	Driver *Driver `json:",omitempty"`

	// The rest is for Docker.

	// OwnNetwork gives the job a network even if it has no services.
	OwnNetwork bool
	// ServicesTimeout is how long the script waits for the services' ports.
	ServicesTimeout time.Duration `json:"ServicePatience"`
	// OpenDirs are made by the daemon for root, and must be writable by any user.
	OpenDirs []string
	// Sandboxed means that containers may not share socket files.
	Sandboxed bool
}

// Requests are what the build container has reserved, or 0.
type Requests struct {
	Memory int64
	Cores  float64
	// The settings say where to change them. They are empty where nothing is placed by its requests.
	MemorySetting, CoresSetting string
}

// PowerShell is the Name of the one Shell that is not a POSIX shell.
const PowerShell = "pwsh"

// Shell says how scripts are run.
type Shell struct {
	// Name is "bash", "sh", PowerShell, or empty for the best there is.
	Name  string
	Login bool
	Trace bool
	// FoldEntries shows the whole of a multi-line entry, in a collapsed section.
	FoldEntries bool
	// CheckEntries tests the status after each entry, which errexit alone does not always do.
	CheckEntries bool
	// AddsMasks lets a script print "::add-mask::" and a value, to hide that value.
	AddsMasks bool
}

// Packing is the format and compression level that a job asked for. Either may be empty.
type Packing struct{ Format, Level string }

// LogOptions returns how the job's log is written once it holds that many bytes.
func (p *Plan) LogOptions(written int64) joblog.Options {
	options := p.Record.LogOptions()
	options.Sections = p.Sections
	options.AddsMasks = p.Shell.AddsMasks
	options.Limit = p.LogLimit
	options.Written = written
	return options
}

// envelope is a plan with the release that wrote it.
type envelope[P any] struct {
	Release string `json:"release"`
	Plan    P      `json:"plan"`
}

// Encode returns the plan as it travels to the agent.
func (p *Plan) Encode() ([]byte, error) {
	var encoded bytes.Buffer
	encodeMu.Lock()
	defer encodeMu.Unlock()
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&encoded)
	encoder := json.NewEncoder(compressor)
	encoder.SetEscapeHTML(false) // which would make "<" six times as long
	if err := encoder.Encode(envelope[*Plan]{version.Release, p}); err != nil {
		return nil, err
	}
	err := compressor.Close()
	return encoded.Bytes(), err
}

// encodeMu lets only one plan be encoded at a time. Each needs several times its size meanwhile, and an ordinary one well under a millisecond.
var encodeMu sync.Mutex

// compressors holds gzip writers for reuse. Each is over a megabyte, which is more than all else that a job allocates.
var compressors = sync.Pool{New: func() any {
	compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return compressor
}}

// DecodePlan reads what Encode wrote, if the same release wrote it.
func DecodePlan(encoded io.Reader) (*Plan, error) {
	decompressor, err := gzip.NewReader(encoded)
	if err != nil {
		return nil, fmt.Errorf("reading the job's plan: %w", err)
	}
	var received envelope[json.RawMessage]
	if err := json.NewDecoder(decompressor).Decode(&received); err != nil {
		return nil, fmt.Errorf("reading the job's plan: %w", err)
	}
	const advice = "set agent_image to the image of the manager's release"
	if received.Release != version.Release {
		return nil, fmt.Errorf("the manager is release %s and the agent is release %s: %s", received.Release, version.Release, advice)
	}
	var plan Plan
	decoder := json.NewDecoder(bytes.NewReader(received.Plan))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&plan); err != nil {
		return nil, fmt.Errorf("the manager and the agent are different builds (%w): %s", err, advice)
	}
	return &plan, nil
}

// The file variables that hold the runner's TLS settings.
const (
	CAFile   = "CI_SERVER_TLS_CA_FILE"
	CertFile = "CI_SERVER_TLS_CERT_FILE"
	KeyFile  = "CI_SERVER_TLS_KEY_FILE"
)
