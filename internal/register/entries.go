package register

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

// Filter picks the entries that match all of its fields that are set.
type Filter struct {
	Name, URL, Token string
	ID               int64
}

func (f Filter) matches(entry config.Entry) bool {
	return (f.Name == "" || f.Name == entry.Name) &&
		(f.Token == "" || f.Token == entry.Token) &&
		(f.ID == 0 || f.ID == entry.ID) &&
		(f.URL == "" || sameGitLab(f.URL, entry.URL))
}

// pick returns the entries that match. It fails if a filter is set and matches nothing.
func (f Filter) pick(file *config.File) ([]config.Entry, error) {
	entries := slices.DeleteFunc(slices.Clone(file.Entries), func(entry config.Entry) bool { return !f.matches(entry) })
	if len(entries) > 0 || f == (Filter{}) {
		return entries, nil
	}
	var criteria []string
	if f.Name != "" {
		criteria = append(criteria, fmt.Sprintf("the name %q", f.Name))
	}
	if f.URL != "" {
		criteria = append(criteria, "the URL "+printableURL(f.URL))
	}
	if f.ID != 0 {
		criteria = append(criteria, fmt.Sprint("the id ", f.ID))
	}
	if f.Token != "" {
		criteria = append(criteria, "that token")
	}
	return nil, fmt.Errorf("%s: no runner matches %s; see `berth list`", file.Path, strings.Join(criteria, " and "))
}

// pickOneOrAll is pick, but a filter that is set must match only one runner. Otherwise the error suggests those flags.
func (f Filter) pickOneOrAll(file *config.File, flags string) ([]config.Entry, error) {
	entries, err := f.pick(file)
	isAnotherRunner := func(other config.Entry) bool { return !sameRunner(&other.Runner, &entries[0].Runner) }
	if f != (Filter{}) && slices.ContainsFunc(entries, isAnotherRunner) {
		return nil, fmt.Errorf("%s: %d runners match; choose one with %s", file.Path, len(entries), flags)
	}
	return entries, err
}

func printableURL(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return "(invalid)"
	}
	parsed.User = nil
	parsed.RawQuery = ""
	return parsed.String()
}

// List writes a line for each entry, with only the start of its token.
func List(out io.Writer, log *slog.Logger, path string) error {
	file, err := config.Open(path)
	if err != nil {
		return err
	}
	warnIfEmpty(log, file)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, entry := range file.Entries {
		if entry.Err != nil {
			log.Warn(entry.Err.Error())
		}
		name := strings.Join(strings.Fields(entry.Name), " ")
		fmt.Fprintf(table, "%s\tExecutor=%s\tToken=%s\tURL=%s\n", cmp.Or(name, "-"), entry.Executor, entry.RedactedToken(), printableURL(entry.URL))
	}
	return table.Flush()
}

func warnIfEmpty(log *slog.Logger, file *config.File) {
	if len(file.Entries) == 0 {
		log.Warn("There are no runners; add one with `berth register`.", "config", file.Path)
	}
}

// Verify asks GitLab about each entry's token. With prune, one that GitLab rejects is removed rather than an error.
func Verify(ctx context.Context, log *slog.Logger, path string, filter Filter, prune bool) error {
	file, err := config.Open(path)
	if err != nil {
		return err
	}
	warnIfEmpty(log, file)
	entries, err := filter.pick(file)
	if err != nil {
		return err
	}
	return forEach(log, path, entries, func(entry config.Entry, client *runnerClient) (remove bool, err error) {
		// Health probes search for these phrases.
		good, bad := "is alive", "is removed"
		if config.IsCreatedInGitLab(entry.Token) {
			good = "is valid"
			bad = "is not valid"
		}
		_, err = client.Verify(ctx, client.identity)
		switch {
		case err == nil:
			log.Info("Verifying runner... "+good, "runner", entry.Label())
		case gitlab.Forbidden(err):
			log.Warn("Verifying runner... "+bad, "runner", entry.Label())
			if prune {
				return true, nil
			}
			err = fmt.Errorf("%w; `berth verify --delete` removes the entry", err)
		}
		return false, err
	})
}

// Unregister removes entries from GitLab, then from the file. An empty filter means all; any other must pick one runner.
// Of a runner that was created in GitLab, only this manager goes.
func Unregister(ctx context.Context, log *slog.Logger, path string, filter Filter) error {
	file, err := config.Open(path)
	if err != nil {
		return err
	}
	if err := file.CheckEditable(); err != nil {
		return err
	}
	warnIfEmpty(log, file)
	entries, err := filter.pickOneOrAll(file, "--token or --url")
	if err != nil {
		return err
	}
	return forEach(log, path, entries, func(entry config.Entry, client *runnerClient) (remove bool, err error) {
		what := "runner"
		if config.IsCreatedInGitLab(entry.Token) {
			what = "runner manager"
			err = client.deleteThisManager(ctx)
		} else {
			err = client.DeleteRunner(ctx, client.identity)
		}
		if gitlab.Forbidden(err) {
			err = fmt.Errorf("%w; if the runner is gone, `berth verify --delete` removes the entry", err)
		}
		if err != nil {
			return false, err
		}
		log.Info("Unregistering "+what+" from GitLab succeeded", "runner", entry.Label())
		return true, nil
	})
}

// deleteThisManager deletes this manager's record in GitLab, and leaves the runner.
func (c *runnerClient) deleteThisManager(ctx context.Context) error {
	err := c.DeleteManager(ctx, c.identity)
	if gitlab.StatusCode(err) != http.StatusNotFound {
		return err
	}
	// Either there is no record, or the URL is wrong and the token must not be thrown away. Verifying tells which, and makes a record.
	if _, err := c.Verify(ctx, c.identity); err != nil {
		return err
	}
	return c.DeleteManager(ctx, c.identity)
}

// forEach calls GitLab for every entry, even after a failure. It then removes from the file those for which call returned true.
func forEach(log *slog.Logger, path string, entries []config.Entry, call func(config.Entry, *runnerClient) (remove bool, err error)) error {
	var failures []error
	var gone []config.Entry
	isGone := func(entry config.Entry) bool {
		return slices.ContainsFunc(gone, func(other config.Entry) bool { return sameRunner(&entry.Runner, &other.Runner) })
	}
	for _, entry := range entries {
		if entry.Err != nil || isGone(entry) {
			failures = append(failures, entry.Err)
			continue
		}
		remove := false
		client, err := connect(path, &entry.Runner)
		if err == nil {
			remove, err = call(entry, client)
			client.Close()
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s:%d: runner %q: %w", path, entry.Line, entry.Label(), err))
		}
		if remove {
			gone = append(gone, entry)
		}
	}
	if len(gone) > 0 {
		err := config.Edit(path, func(file *config.File) error { return file.Remove(isGone) })
		if err == nil {
			log.Info("Updated "+path, "removed", len(gone))
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
