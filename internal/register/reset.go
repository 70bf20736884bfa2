package register

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

// ResetTokens gives each runner that matches a new token, and saves it. An empty filter means all; any other must pick one runner.
// With a user's access token, the old token need not work. A token that can be stored nowhere is written to out.
func ResetTokens(ctx context.Context, out io.Writer, log *slog.Logger, path string, filter Filter, accessToken string) error {
	file, err := config.Open(path)
	if err != nil {
		return err
	}
	warnIfEmpty(log, file)
	entries, err := filter.pickOneOrAll(file, "--url and --id")
	if err != nil {
		return err
	}
	var failures []error
	for i, entry := range entries {
		if slices.ContainsFunc(entries[:i], func(earlier config.Entry) bool { return earlier.Token == entry.Token && entry.Err == nil }) {
			continue
		}
		reset := tokenReset{path: path, old: entry.Token, accessToken: accessToken, allow: (*config.File).CheckTokenEditable}
		err := entry.Err
		if err == nil {
			err = reset.run(ctx)
		}
		if err == nil {
			log.Info("The token was reset, and saved in "+path, reset.logFields(&entry.Runner)...)
			continue
		}
		if reset.isOnlyInMemory() {
			fmt.Fprintf(out, "Put this new token of %s in the config: %s\n", entry.Label(), reset.issued.Token)
		}
		failures = append(failures, fmt.Errorf("%s:%d: runner %q: %w", path, entry.Line, entry.Label(), err))
	}
	return errors.Join(failures...)
}

// tokenReset replaces one token, in GitLab and then in the config. GitLab drops the old token at once and never tells the new one again.
// So it is asked only once saving is known to work, and its answer goes to a spare file before the config is edited.
type tokenReset struct {
	path, old string
	// accessToken may be empty.
	accessToken string
	// allow returns why an entry's token must stay, or nil.
	allow func(*config.File, config.Entry) error

	// issued is set once GitLab has answered, and isInSpare once the spare file has it.
	issued    *config.IssuedToken
	isInSpare bool
}

var errTokenReplaced = errors.New("the config no longer has that token")

// unsavedError says that GitLab has issued a token which is not in the config yet.
type unsavedError struct {
	// spare is the file that has the token, if one does.
	spare string
	cause error
}

func (e *unsavedError) Error() string {
	if e.spare == "" {
		return fmt.Sprintf("GitLab has reset the token, and the new one could not be saved: %v", e.cause)
	}
	return fmt.Sprintf("GitLab has reset the token, and the new one could not be saved in the config: %v. It is kept in %s, and `berth run` or `berth reset-token` takes it from there", e.cause, e.spare)
}

// run does what is left of the reset. After a failure it may be called again, and then does not ask for a second token.
// It holds the config's lock throughout, so of several processes only the first resets the token.
func (r *tokenReset) run(ctx context.Context) error {
	spare := sparePath(r.path, r.old)
	err := config.CheckWritable(r.path)
	if err == nil {
		err = config.Edit(r.path, func(file *config.File) error {
			if err := r.obtain(ctx, file, spare); err != nil {
				return err
			}
			return file.SetToken(r.old, *r.issued)
		})
	}
	switch {
	case err == nil:
		_ = os.Remove(spare) // or RecoverTokens does
		return nil
	case r.issued == nil || errors.Is(err, errTokenReplaced):
		return err
	case r.isInSpare:
		return &unsavedError{spare: spare, cause: err}
	}
	return &unsavedError{cause: err}
}

// obtain sets issued, unless an earlier try has: from the spare file, or else from GitLab.
func (r *tokenReset) obtain(ctx context.Context, file *config.File, spare string) (err error) {
	entries := slices.DeleteFunc(slices.Clone(file.Entries), func(entry config.Entry) bool { return entry.Token != r.old })
	if len(entries) == 0 {
		return errTokenReplaced
	}
	if r.issued != nil {
		return nil
	}
	if r.issued, err = readSpare(spare); r.issued != nil || err != nil {
		r.isInSpare = err == nil
		return err
	}
	for _, entry := range entries {
		if err := r.allow(file, entry); err != nil {
			return err
		}
	}
	reserved, err := createSpare(spare)
	if err != nil {
		return fmt.Errorf("a new token could not be saved, so the old one stays: %w", err)
	}
	defer reserved.Close()
	fresh, err := r.askGitLab(ctx, &entries[0].Runner)
	if err != nil {
		_ = os.Remove(spare) // it is blank
		return err
	}
	r.issued = &config.IssuedToken{Token: fresh.Token, ObtainedAt: time.Now(), ExpiresAt: fresh.TokenExpiresAt}
	r.isInSpare = writeSpare(reserved, *r.issued) == nil // the config may take it all the same
	return nil
}

const accessTokenAdvice = "`berth reset-token --pat` gets a new token without the old one"

func (r *tokenReset) askGitLab(ctx context.Context, runner *config.Runner) (fresh gitlab.Runner, err error) {
	client, err := connect(r.path, runner)
	if err != nil {
		return fresh, err
	}
	defer client.Close()
	if err := r.checkRunner(ctx, client, runner); err != nil {
		return fresh, err
	}
	ctx = context.WithoutCancel(ctx) // hanging up would lose the new token
	if r.accessToken != "" {
		fresh, err = client.As(r.accessToken).ResetToken(ctx, runner.ID)
	} else {
		fresh, err = client.ResetToken(ctx, client.identity)
	}
	if err != nil && gitlab.MayHaveActed(err) {
		return fresh, fmt.Errorf("%w; if GitLab has reset the token all the same, %s", err, accessTokenAdvice)
	}
	return fresh, err
}

// checkRunner makes sure that the runner has an id. Without one, its running jobs would be known only by the old token, and never adopted.
// Verifying also shows that GitLab answers, before the one call whose answer must not be lost.
func (r *tokenReset) checkRunner(ctx context.Context, client *runnerClient, runner *config.Runner) (err error) {
	var known gitlab.Runner
	if r.accessToken == "" {
		known, err = client.Verify(ctx, client.identity)
	}
	switch {
	case gitlab.Forbidden(err):
		return fmt.Errorf("GitLab does not accept the token: %w; %s", err, accessTokenAdvice)
	case err == nil && known.ID == 0 && runner.ID == 0:
		return errors.New("the entry needs `id`: the number on the runner's page in GitLab")
	}
	return err
}

func (r *tokenReset) isOnlyInMemory() bool { return r.issued != nil && !r.isInSpare }

func (r *tokenReset) logFields(runner *config.Runner) []any {
	expires := "never"
	if !r.issued.ExpiresAt.IsZero() {
		expires = r.issued.ExpiresAt.UTC().Format(time.RFC3339)
	}
	return []any{"runner", runner.Label(), "expires", expires}
}
