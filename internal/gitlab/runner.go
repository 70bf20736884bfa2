package gitlab

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/version"
)

const (
	runnerTokenHeader = "RUNNER-TOKEN"
	runnerCallTimeout = 30 * time.Second
)

// Identity is how a manager introduces itself.
type Identity struct {
	Token    string `json:"token"`
	SystemID string `json:"system_id,omitempty"`
	Info     Info   `json:"info"`
	// Session is only for a job request. WithSession sets it.
	Session *Session `json:"session,omitempty"`
}

// Info describes the program and what it can run.
type Info struct {
	Name         string   `json:"name"`
	Version      string   `json:"version"`
	Revision     string   `json:"revision"`
	Platform     string   `json:"platform"`
	Architecture string   `json:"architecture"`
	Executor     string   `json:"executor,omitempty"`
	Shell        string   `json:"shell,omitempty"`
	Features     Features `json:"features"`
	// Labels are the config's.
	Labels map[string]string `json:"labels,omitempty"`
}

// Features are the abilities that GitLab asks about. It fails a job that needs one which is missing.
type Features struct {
	Variables               bool `json:"variables"`
	RawVariables            bool `json:"raw_variables"`
	Masking                 bool `json:"masking"`
	Refspecs                bool `json:"refspecs"`
	Artifacts               bool `json:"artifacts"`
	ArtifactsExclude        bool `json:"artifacts_exclude"`
	UploadMultipleArtifacts bool `json:"upload_multiple_artifacts"`
	UploadRawArtifacts      bool `json:"upload_raw_artifacts"`
	Cache                   bool `json:"cache"`
	FallbackCacheKeys       bool `json:"fallback_cache_keys"`
	MultiBuildSteps         bool `json:"multi_build_steps"`
	ReturnExitCode          bool `json:"return_exit_code"`
	Cancelable              bool `json:"cancelable"`
	CancelGracefully        bool `json:"cancel_gracefully"`
	TraceChecksum           bool `json:"trace_checksum"`
	TraceSize               bool `json:"trace_size"`
	Shared                  bool `json:"shared"`
	Image                   bool `json:"image"`
	Services                bool `json:"services"`
	ServiceVariables        bool `json:"service_variables"`
	ServiceMultipleAliases  bool `json:"service_multiple_aliases"`
	ImageExecutorOpts       bool `json:"image_executor_opts"`
	ServiceExecutorOpts     bool `json:"service_executor_opts"`
	VaultSecrets            bool `json:"vault_secrets"`
	JobInputs               bool `json:"job_inputs"`
	Session                 bool `json:"session"`
	Terminal                bool `json:"terminal"`
}

// NewInfo describes this program with the named executor, which may or may not run jobs in containers.
func NewInfo(executor string, containers bool) Info {
	return Info{
		Name: "berth", Version: version.Release, Revision: version.Revision(),
		Platform: runtime.GOOS, Architecture: runtime.GOARCH, Executor: executor, Shell: "bash",
		Features: Features{
			Variables: true, RawVariables: true, Masking: true, Refspecs: true,
			Artifacts: true, ArtifactsExclude: true, UploadMultipleArtifacts: true, UploadRawArtifacts: true,
			Cache: true, FallbackCacheKeys: true, MultiBuildSteps: true, ReturnExitCode: true,
			Cancelable: true, CancelGracefully: true, TraceChecksum: true, TraceSize: true, VaultSecrets: true, JobInputs: true,
			Shared: !containers,
			Image:  containers, Services: containers, ServiceVariables: containers, ServiceMultipleAliases: containers,
			ImageExecutorOpts: containers, ServiceExecutorOpts: containers,
		},
	}
}

// Runner is GitLab's record of a runner. Old servers answer a verification with none of it.
type Runner struct {
	ID             int64     `json:"id"`
	Token          string    `json:"token"`
	TokenExpiresAt time.Time `json:"token_expires_at"`
}

// Registration creates a runner from a legacy registration token.
type Registration struct {
	Token           string `json:"token"`
	Info            Info   `json:"info"`
	Description     string `json:"description,omitempty"`
	MaintenanceNote string `json:"maintenance_note,omitempty"`
	TagList         string `json:"tag_list,omitempty"`
	RunUntagged     bool   `json:"run_untagged"`
	Locked          bool   `json:"locked"`
	Paused          bool   `json:"paused"`
	AccessLevel     string `json:"access_level,omitempty"`
	MaximumTimeout  int    `json:"maximum_timeout,omitempty"`
}

// Verify checks a runner token. Only a Forbidden error proves it bad.
func (c *Client) Verify(ctx context.Context, identity Identity) (Runner, error) {
	return c.runnerCall(ctx, http.MethodPost, "runners/verify", identity.Token, identity, http.StatusOK)
}

// Register creates a runner.
func (c *Client) Register(ctx context.Context, registration Registration) (Runner, error) {
	return c.runnerCall(ctx, http.MethodPost, "runners", registration.Token, registration, http.StatusCreated)
}

// ResetToken replaces a runner's token. The old one stops working at once.
func (c *Client) ResetToken(ctx context.Context, identity Identity) (Runner, error) {
	return withToken(c.runnerCall(ctx, http.MethodPost, "runners/reset_authentication_token", identity.Token, identity, http.StatusCreated))
}

// DeleteRunner removes the runner, and so all of its managers.
func (c *Client) DeleteRunner(ctx context.Context, identity Identity) error {
	_, err := c.runnerCall(ctx, http.MethodDelete, "runners", identity.Token, identity, http.StatusNoContent)
	return err
}

// DeleteManager removes one manager's record and leaves the runner.
func (c *Client) DeleteManager(ctx context.Context, identity Identity) error {
	_, err := c.runnerCall(ctx, http.MethodDelete, "runners/managers", identity.Token, identity, http.StatusNoContent)
	return err
}

func (c *Client) runnerCall(ctx context.Context, method, path, token string, body any, wanted int) (Runner, error) {
	ctx, cancel := context.WithTimeout(ctx, runnerCallTimeout)
	defer cancel()
	response, err := c.sendJSON(ctx, method, path, runnerTokenHeader, token, body, wanted)
	if err != nil {
		return Runner{}, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	if err != nil {
		return Runner{}, NewNetworkError(response.Request, err)
	}
	var runner Runner
	switch strings.TrimSpace(string(answer)) {
	case "", `"200"`, "200": // a deletion, or an old server's verification
		return runner, nil
	}
	if json.Unmarshal(answer, &runner) != nil {
		return Runner{}, fmt.Errorf("%s %s: %s, but %w", method, redact(response.Request.URL.String()), response.Status, errNotGitLab)
	}
	return runner, nil
}

var tokenPrefix = regexp.MustCompile(`^(glrtr-|(glrt-)?(t[1-3]_)?)`)

// ShortToken returns the part of a runner token that GitLab shows, and that names folders and cache objects.
func ShortToken(token string) string {
	token = tokenPrefix.ReplaceAllString(token, "")
	return token[:min(len(token), 9)]
}
