package job

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
)

// The texts in this file are what running jobs leave for the managers of later releases. They must never be edited.

func TestRecordVersion1IsRead(t *testing.T) {
	got, err := DecodeRecord([]byte(`{"version":1,"id":7,"token":"t","url":"https://gitlab.example.com","project":"a/b",` +
		`"seat":{"project_id":3,"number":2,"in_project":1},"accepted":"2026-01-01T00:00:00Z","deadline":"2026-01-01T01:00:00Z",` +
		`"masks":["m"],"token_prefixes":["p-"],"timestamps":true,"debug_trace":true,"failure_reasons":["script_failure"],"from_a_later_release":1}`))
	accepted := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	want := Record{
		Version: 1, ID: 7, Token: "t", URL: "https://gitlab.example.com", Project: "a/b", ConcurrentIDs: ConcurrentIDs{ProjectID: 3, Number: 2, InProject: 1},
		Accepted: accepted, Deadline: accepted.Add(time.Hour), Masks: []string{"m"}, TokenPrefixes: []string{"p-"},
		Timestamps: true, DebugTrace: true, FailureReasons: []gitlab.FailureReason{gitlab.ScriptFailure},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	if _, err := DecodeRecord([]byte(`{"version":1,"id":7}`)); err == nil {
		t.Error("a record with no token was read")
	}
}

func TestOutcomesAreRead(t *testing.T) {
	got, ok := DecodeOutcome([]byte(`{"reported":true,"interrupted":true,"failure":{"reason":"script_failure","exit_code":2,"message":"m"}}`))
	want := Outcome{Reported: true, Interrupted: true, Failure: &Failure{Reason: gitlab.ScriptFailure, ExitCode: 2, Message: "m"}}
	if diff := cmp.Diff(want, got); !ok || diff != "" {
		t.Error(ok, diff)
	}
	for _, text := range []string{"", "{}", "null", "panic: boom", `{"reported":false}`} {
		if _, ok := DecodeOutcome([]byte(text)); ok {
			t.Errorf("%q passes for an outcome", text)
		}
	}
}

func TestALongOutcomeIsCutToFit(t *testing.T) {
	encoded := Outcome{Failure: Failf(gitlab.SystemFailure, "%s", strings.Repeat("é<", 5000))}.Encode()
	if got, ok := DecodeOutcome(encoded); !ok || len(encoded) > MaxOutcome || !strings.HasPrefix(got.Failure.Message, "é<é<") {
		t.Errorf("got %s", encoded)
	}
}

func TestAnOwnersNameNeverChanges(t *testing.T) {
	if got := NewOwner("https://gitlab.example.com", 0); got != "e101310414" {
		t.Errorf("got %s", got)
	}
}

func TestAJobsPageHasTheRelativeURLRootOnce(t *testing.T) {
	for _, c := range []struct{ server, repository, want string }{
		{"https://example.com", "https://example.com/a/b.git", "https://example.com/a/b/-/jobs/7"},
		{"https://example.com/gitlab", "https://example.com/gitlab/a/b.git", "https://example.com/gitlab/a/b/-/jobs/7"},
		{"https://me:secret@example.com/x/y/", "https://example.com/x/y/a/b.git", "https://example.com/x/y/a/b/-/jobs/7"},
		{"https://example.com/git", "https://example.com/git/git/b.git", "https://example.com/git/git/b/-/jobs/7"},
		{"https://proxy.example.com/git", "https://example.com/gitlab-org/b.git", "https://proxy.example.com/git/gitlab-org/b/-/jobs/7"},
	} {
		record := NewRecord(&gitlab.Payload{ID: 7, GitInfo: gitlab.GitInfo{RepoURL: c.repository}}, c.server, time.Now())
		if got := record.WebURL(); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
