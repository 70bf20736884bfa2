package gitlab

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	accessTokenHeader = "PRIVATE-TOKEN"
	maxUserAnswer     = 4 << 20
	pageSize          = 100
)

// Account manages runners with a personal, group or project access token.
type Account struct {
	client *Client
	token  string
}

// As returns the calls that take an access token.
func (c *Client) As(accessToken string) Account { return Account{c, accessToken} }

// RunnerScope is whose jobs a runner takes. It is fixed when the runner is created.
type RunnerScope struct {
	Type      string `json:"runner_type"`
	GroupID   int64  `json:"group_id,omitempty"`
	ProjectID int64  `json:"project_id,omitempty"`
}

// RunnerSettings can change later. Each is always sent, so that an update can also take one back.
type RunnerSettings struct {
	Description     string   `json:"description"`
	Paused          bool     `json:"paused"`
	Locked          bool     `json:"locked"`
	RunUntagged     bool     `json:"run_untagged"`
	Tags            []string `json:"tag_list"`
	AccessLevel     string   `json:"access_level"`
	MaximumTimeout  *int     `json:"maximum_timeout"`
	MaintenanceNote string   `json:"maintenance_note"`
}

// NewRunner is a runner that is yet to be created.
type NewRunner struct {
	RunnerScope
	RunnerSettings
}

// CreateRunner creates a runner and returns its token. It needs the scope create_runner or api.
func (u Account) CreateRunner(ctx context.Context, runner NewRunner) (Runner, error) {
	return withToken(call[Runner](ctx, u, http.MethodPost, "user/runners", runner, http.StatusCreated))
}

// UpdateRunner replaces a runner's settings. It needs the scope manage_runner or api, as do DeleteRunner and ResetToken.
func (u Account) UpdateRunner(ctx context.Context, id int64, settings RunnerSettings) error {
	_, err := call[struct{}](ctx, u, http.MethodPut, fmt.Sprint("runners/", id), settings, http.StatusOK)
	return err
}

// DeleteRunner removes a runner whose token is not known.
func (u Account) DeleteRunner(ctx context.Context, id int64) error {
	_, err := call[struct{}](ctx, u, http.MethodDelete, fmt.Sprint("runners/", id), nil, http.StatusNoContent)
	return err
}

// ResetToken gives a new token to a runner whose token is not known.
func (u Account) ResetToken(ctx context.Context, id int64) (Runner, error) {
	return withToken(call[Runner](ctx, u, http.MethodPost, fmt.Sprintf("runners/%d/reset_authentication_token", id), nil, http.StatusCreated))
}

// withToken passes a result on, but makes it an error if the runner has no token.
func withToken(runner Runner, err error) (Runner, error) {
	if err == nil && runner.Token == "" {
		err = errNotGitLab
	}
	return runner, err
}

// FindUnused returns the runners that have never been in contact, and whose maintenance note holds the mark. It needs the scope api.
func (u Account) FindUnused(ctx context.Context, scope RunnerScope, mark string) (ids []int64, err error) {
	type record struct {
		ID   int64  `json:"id"`
		Note string `json:"maintenance_note"`
	}
	for page := 1; ; page++ {
		query := fmt.Sprintf("?status=never_contacted&type=%s&per_page=%d&page=%d", scope.Type, pageSize, page)
		listed, err := call[[]record](ctx, u, http.MethodGet, scope.listPath()+query, nil, http.StatusOK)
		if err != nil {
			return nil, err
		}
		for _, runner := range listed { // a list has no notes
			details, err := call[record](ctx, u, http.MethodGet, fmt.Sprint("runners/", runner.ID), nil, http.StatusOK)
			if err != nil && !Forbidden(err) && !NotFound(err) { // another user's runner, or one that has just gone
				return nil, err
			}
			if strings.Contains(details.Note, mark) {
				ids = append(ids, runner.ID)
			}
		}
		if len(listed) < pageSize {
			return ids, nil
		}
	}
}

func (s RunnerScope) listPath() string {
	switch s.Type {
	case "project_type":
		return fmt.Sprintf("projects/%d/runners", s.ProjectID)
	case "group_type":
		return fmt.Sprintf("groups/%d/runners", s.GroupID)
	}
	return "runners/all"
}

// call makes one request with the access token, and decodes the answer. A nil body sends none.
func call[Answer any](ctx context.Context, u Account, method, path string, body any, wanted int) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, runnerCallTimeout)
	defer cancel()
	response, err := u.client.sendJSON(ctx, method, path, accessTokenHeader, u.token, body, wanted)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxUserAnswer))
	if err != nil {
		return answer, NewNetworkError(response.Request, err)
	}
	if wanted != http.StatusNoContent && json.Unmarshal(text, &answer) != nil {
		return answer, fmt.Errorf("%s %s: %s, but %w", method, redact(response.Request.URL.String()), response.Status, errNotGitLab)
	}
	return answer, nil
}
