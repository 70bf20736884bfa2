// Package register adds, checks and removes the runner entries of a config, in step with GitLab.
package register

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

// Request is a runner to register.
type Request struct {
	ConfigPath string
	// Entry is what goes into the file. Its token, if it has one, is a runner's.
	Entry *config.Draft
	// RegistrationToken creates a runner, unless it is itself a runner's token.
	RegistrationToken string
	Server            ServerSettings
	// AgentImage, if set, becomes the file's agent_image.
	AgentImage string
	// LeaveRunner keeps a runner that was created in GitLab even if the file cannot be saved.
	LeaveRunner bool
}

// ServerSettings are kept by GitLab, and can be chosen only with a registration token.
type ServerSettings struct {
	Tags            string
	RunUntagged     bool
	Unlocked        bool
	Paused          bool
	AccessLevel     string
	MaximumTimeout  int
	MaintenanceNote string
}

// AccessLevels are the values of ServerSettings.AccessLevel.
var AccessLevels = []string{"not_protected", "ref_protected"}

const serverFlags = "--tag-list, --run-untagged, --locked, --paused, --access-level, --maximum-timeout and --maintenance-note"

// Register checks the request, confirms or creates the runner in GitLab, and appends its entry to the file.
// An entry that already has the token stays as it is.
func Register(ctx context.Context, log *slog.Logger, request Request) error {
	runner, legacy, err := request.prepare(log)
	if err != nil {
		return err
	}
	var (
		client  *runnerClient
		record  gitlab.Runner
		edited  *config.File
		present int
	)
	err = config.Edit(request.ConfigPath, func(file *config.File) error {
		if err := file.CheckEditable(); err != nil {
			return err
		}
		if client, err = connect(request.ConfigPath, &runner); err != nil {
			return err
		}
		defer client.Close()
		if legacy {
			record, err = client.create(ctx, runner.Name, request.Server)
		} else {
			record, err = client.verifyToken(ctx)
		}
		if err != nil {
			return err
		}
		if request.AgentImage != "" {
			if err := file.SetGlobal("agent_image", request.AgentImage); err != nil {
				return err
			}
		}
		edited = file
		present = slices.IndexFunc(file.Entries, func(entry config.Entry) bool { return sameRunner(&entry.Runner, &runner) })
		if present >= 0 {
			return nil
		}
		if err := recordRunner(request.Entry, record, legacy); err != nil {
			return err
		}
		return file.Append(request.Entry)
	})
	if err != nil {
		if legacy && record.Token != "" && !request.LeaveRunner {
			err = errors.Join(err, client.deleteCreated(ctx, record))
		}
		return err
	}

	if present >= 0 {
		log.Warn("This token is already registered, so its entry was left as it is. To change it, edit the file or unregister first.",
			"runner", edited.Entries[present].Label(), "config", fmt.Sprintf("%s:%d", edited.Path, edited.Entries[present].Line))
		return nil
	}
	log.Info("Runner registered successfully. Start it with `berth run`; one that is running will reload.",
		"runner", runner.Label(), "config", edited.Path)
	warnOfDuplicateNames(log, edited)
	reportFindings(log, edited)
	return nil
}

// prepare completes and checks the entry, before any call to GitLab. legacy reports that its token is a registration token.
func (r *Request) prepare(log *slog.Logger) (runner config.Runner, legacy bool, err error) {
	hasOwnToken := r.Entry.Get("token") != ""
	if !hasOwnToken {
		err = r.Entry.Set("--registration-token", "token", r.RegistrationToken)
	}
	host, _ := os.Hostname()
	if r.Entry.Get("name") == "" {
		err = errors.Join(err, r.Entry.Set("the host's name", "name", host))
	}
	err = errors.Join(err, r.checkComplete(), r.Server.check())
	if err != nil {
		return runner, false, err
	}
	for _, note := range r.Entry.DropUnreadTables() {
		log.Warn(note)
	}
	if runner, err = r.Entry.Check(r.ConfigPath); err != nil {
		return runner, false, err
	}
	legacy = !hasOwnToken && !config.IsCreatedInGitLab(runner.Token)
	switch {
	case legacy || r.Server == ServerSettings{}:
	case hasOwnToken && config.IsCreatedInGitLab(runner.Token):
		return runner, false, fmt.Errorf("with a runner token, %s are set on the runner's page in GitLab; leave them out", serverFlags)
	default:
		log.Warn("With a runner token, " + serverFlags + " are ignored; set them on the runner's page in GitLab.")
	}
	return runner, legacy, nil
}

func (r *Request) checkComplete() error {
	var missing []string
	for _, key := range []string{"url", "token", "executor"} {
		if r.Entry.Get(key) == "" {
			missing = append(missing, fmt.Sprintf("--%s (%s)", key, config.VariableOf(key)))
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("missing %s", strings.Join(missing, ", "))
	}
	return nil
}

func (s ServerSettings) check() error {
	if s.AccessLevel != "" && !slices.Contains(AccessLevels, s.AccessLevel) {
		return fmt.Errorf("--access-level must be %s, not %q", strings.Join(AccessLevels, " or "), s.AccessLevel)
	}
	if s.MaximumTimeout < 0 {
		return errors.New("--maximum-timeout must not be negative")
	}
	return nil
}

// recordRunner adds GitLab's id and token times to the entry. The token is written only for a legacy registration:
// any other stays as it was given, which may be as $NAME.
func recordRunner(entry *config.Draft, record gitlab.Runner, legacy bool) error {
	const origin = "GitLab's answer"
	err := errors.Join(
		entry.Set(origin, "id", strconv.FormatInt(record.ID, 10)),
		entry.Set(origin, "token_obtained_at", time.Now().UTC().Format(time.RFC3339)),
		entry.Set(origin, "token_expires_at", record.TokenExpiresAt.UTC().Format(time.RFC3339)),
	)
	if legacy {
		err = errors.Join(err, entry.Set(origin, "token", record.Token))
	}
	return err
}

// warnOfDuplicateNames warns of each earlier entry that has the new one's name.
// It is no error, since scripts register several runners on one host, and the host's name is the default.
func warnOfDuplicateNames(log *slog.Logger, file *config.File) {
	last := len(file.Entries) - 1
	for _, earlier := range file.Entries[:last] {
		if earlier.Name == file.Entries[last].Name {
			log.Warn("An earlier entry has the same name, and both will take jobs; logs, metrics and --name cannot tell them apart. "+
				"If the new one replaces it, remove it with `berth unregister --token`, or with `berth verify --delete` if its token was revoked. Otherwise rename one.",
				"runner", earlier.Name, "token", earlier.RedactedToken(), "config", fmt.Sprintf("%s:%d", file.Path, earlier.Line))
		}
	}
}

// reportFindings logs the warnings that `run` would give for the new entry, and any error that would stop the file from loading.
func reportFindings(log *slog.Logger, file *config.File) {
	_, warnings, err := config.Parse(file.Path, file.Bytes())
	for _, warning := range warnings {
		if warning.Line >= file.Entries[len(file.Entries)-1].Line {
			log.Warn(warning.String())
		}
	}
	if err != nil {
		log.Warn("`berth run` will refuse this file until it is fixed:\n" + err.Error())
	}
}

// verifyToken checks a runner token with GitLab, and returns the runner.
func (c *runnerClient) verifyToken(ctx context.Context) (gitlab.Runner, error) {
	record, err := c.Verify(ctx, c.identity)
	if gitlab.Forbidden(err) {
		advice := "check it on the runner's page in GitLab"
		if !config.IsCreatedInGitLab(c.identity.Token) {
			advice = "a legacy registration token goes in --registration-token"
		}
		return record, fmt.Errorf("the token is not valid (%s): %w", advice, err)
	}
	if err != nil {
		return record, fmt.Errorf("verify the token: %w", err)
	}
	return record, nil
}

// create creates a runner with a legacy registration token.
func (c *runnerClient) create(ctx context.Context, name string, settings ServerSettings) (gitlab.Runner, error) {
	record, err := c.Register(ctx, gitlab.Registration{
		Token:           c.identity.Token,
		Info:            c.identity.Info,
		Description:     name,
		TagList:         settings.Tags,
		RunUntagged:     settings.RunUntagged || settings.Tags == "", // or it could take no job
		Locked:          !settings.Unlocked,
		Paused:          settings.Paused,
		AccessLevel:     settings.AccessLevel,
		MaximumTimeout:  settings.MaximumTimeout,
		MaintenanceNote: settings.MaintenanceNote,
	})
	switch code := gitlab.StatusCode(err); {
	case gitlab.Forbidden(err):
		return record, fmt.Errorf("the registration token is not valid: %w", err)
	case code == http.StatusGone:
		return record, fmt.Errorf("this GitLab takes no registration tokens; create a runner there and pass its glrt- token as --token: %w", err)
	case err != nil:
		return record, fmt.Errorf("register: %w", err)
	case record.Token == "":
		return record, fmt.Errorf("%s answered with no runner token; check the URL", c.URL())
	}
	return record, nil
}

// deleteCreated deletes a new runner whose token could not be saved, since nobody could ever use it.
func (c *runnerClient) deleteCreated(ctx context.Context, record gitlab.Runner) error {
	if err := c.DeleteRunner(context.WithoutCancel(ctx), gitlab.Identity{Token: record.Token}); err != nil {
		return fmt.Errorf("runner %d is left in GitLab: %w", record.ID, err)
	}
	return nil
}
