package gitlabsim_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// The CRC-32 of "123456789" is the standard's own check value.
var nineDigits = gitlab.Output{Checksum: "crc32:cbf43926", Bytesize: 9}

func upload(t *testing.T, calls *gitlab.Job, kind, content string) error {
	return calls.UploadArtifact(t.Context(), gitlab.Upload{
		Filename: "artifacts.zip", Type: kind, Format: "zip", Content: strings.NewReader(content), Size: int64(len(content)),
	})
}

func appendLog(t *testing.T, calls *gitlab.Job, offset int64, data string) gitlab.Reply {
	t.Helper()
	reply, err := calls.AppendLog(t.Context(), offset, []byte(data), false)
	check(t, err)
	return reply
}

func wantForbidden(t *testing.T, err error, jobStatus gitlab.State) {
	t.Helper()
	status, ok := errors.AsType[*gitlab.StatusError](err)
	if !ok || !gitlab.Ended(err) || status.JobStatus != jobStatus {
		t.Errorf("got %#v, want 403 with Job-Status %q", err, jobStatus)
	}
}

func TestLogOnlyGrowsAtItsEnd(t *testing.T) {
	job, _, calls := start(t, gitlabsim.Options{Interval: 2500 * time.Millisecond}).run(gitlabsim.Spec{})
	accepted := func(size int64) gitlab.Reply {
		return gitlab.Reply{Status: gitlab.Running, Interval: 3 * time.Second, LogSize: size}
	}
	equal(t, appendLog(t, calls, 0, ""), accepted(0))
	equal(t, appendLog(t, calls, 0, "abc"), accepted(3))
	equal(t, appendLog(t, calls, 0, "xyz"), accepted(3)) // passes for a repeat
	equal(t, appendLog(t, calls, 0, ""), gitlab.Reply{LogSize: 3})
	equal(t, appendLog(t, calls, 1, "overlap"), gitlab.Reply{LogSize: 3})
	equal(t, appendLog(t, calls, 4, "gap"), gitlab.Reply{LogSize: 3})
	equal(t, appendLog(t, calls, 3, "d"), accepted(4))
	equal(t, string(job.Snapshot().Trace), "abcd")

	_, err := calls.AppendLog(t.Context(), 1<<40, nil, false)
	wantForbidden(t, err, gitlab.Failed)
	equal(t, job.Snapshot().FailureReason, "trace_size_exceeded")
}

func TestFinalUpdate(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	for name, c := range map[string]struct {
		update   gitlab.Update
		reason   gitlab.FailureReason
		checksum gitlabsim.ChecksumResult
	}{
		"matches the right checksum": {gitlab.Update{State: gitlab.Success, Output: nineDigits}, "", gitlabsim.ChecksumMatched},
		"applies despite a wrong checksum": {
			gitlab.Update{State: gitlab.Success, Output: gitlab.Output{Checksum: "crc32:00000000", Bytesize: 9}}, "", gitlabsim.ChecksumMismatched,
		},
		"keeps the reason and exit code": {
			gitlab.Update{State: gitlab.Failed, FailureReason: gitlab.ScriptFailure, ExitCode: 7}, gitlab.ScriptFailure, gitlabsim.ChecksumNone,
		},
		"does not know an unlisted reason": {
			gitlab.Update{State: gitlab.Failed, FailureReason: gitlab.ImagePullFailure}, gitlab.UnknownFailure, gitlabsim.ChecksumNone,
		},
	} {
		job, _, calls := f.run(gitlabsim.Spec{})
		t.Run(name, func(t *testing.T) {
			appendLog(t, calls, 0, "123456789")
			_, err := calls.Update(t.Context(), gitlab.Update{State: gitlab.Running})
			check(t, err)
			reply, err := calls.Update(t.Context(), c.update)
			check(t, err)
			equal(t, reply.Status, c.update.State)
			<-job.Done()

			_, err = calls.Update(t.Context(), c.update)
			wantForbidden(t, err, c.update.State)
			_, err = calls.AppendLog(t.Context(), 9, []byte("late"), false)
			wantForbidden(t, err, c.update.State)
			wantForbidden(t, upload(t, calls, "archive", "late"), c.update.State)
			got := job.Snapshot()
			equal(t, got, gitlabsim.Snapshot{
				State: c.update.State, FailureReason: c.reason, ExitCode: c.update.ExitCode,
				Trace: []byte("123456789"), Checksum: c.checksum, Artifacts: map[string][]byte{},
				Queued: got.Queued, Accepted: got.Accepted, Finished: got.Finished,
				FinalUpdates: 1, Updates: 1, SystemID: f.identity.SystemID,
			})
		})
	}
}

func TestOnlyAFinalUpdateWithAChecksumIsKeptPending(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	f.SetPendingFinals(2)
	for output, want := range map[gitlab.Output][]bool{{}: {false}, nineDigits: {true, true, false}} {
		job, _, calls := f.run(gitlabsim.Spec{})
		for _, pending := range want {
			reply, err := calls.Update(t.Context(), gitlab.Update{State: gitlab.Success, Output: output})
			check(t, err)
			equal(t, reply.Pending, pending)
			equal(t, job.Snapshot().State == gitlab.Running, pending)
		}
	}
}

func TestJobCallsAreChecked(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	job, _, calls := f.run(gitlabsim.Spec{})
	other, _, _ := f.run(gitlabsim.Spec{})
	_, _, overdue := f.run(gitlabsim.Spec{Timeout: -gitlab.TokenGrace - time.Second})
	running := gitlab.Update{State: gitlab.Running}

	_, err := f.client.Job(job.ID(), other.Token()).Update(t.Context(), running)
	wantForbidden(t, err, "")
	_, err = overdue.Update(t.Context(), running)
	wantForbidden(t, err, gitlab.Failed)
	_, err = calls.Update(t.Context(), gitlab.Update{State: gitlabsim.Pending})
	equal(t, gitlab.StatusCode(err), http.StatusBadRequest)
}

func TestCancel(t *testing.T) {
	t.Run("lets a running job log on until it sends any final state", func(t *testing.T) {
		job, _, calls := start(t, gitlabsim.Options{}).run(gitlabsim.Spec{})
		job.Cancel()
		equal(t, appendLog(t, calls, 0, "after_script").Status, gitlab.Canceling)
		check(t, calls.Finish(t.Context(), gitlab.Update{State: gitlab.Success}))
		equal(t, job.Snapshot().State, gitlab.Canceled)
	})
	t.Run("takes a pending job off the queue", func(t *testing.T) {
		f := start(t, gitlabsim.Options{})
		job := f.Enqueue(f.runner, gitlabsim.Spec{})
		job.Cancel()
		<-job.Done()
		equal(t, f.ask("").Job, nil)
	})
	t.Run("by Abort accepts nothing more", func(t *testing.T) {
		job, _, calls := start(t, gitlabsim.Options{}).run(gitlabsim.Spec{})
		job.Abort()
		job.Cancel()
		_, err := calls.Update(t.Context(), gitlab.Update{State: gitlab.Success})
		wantForbidden(t, err, gitlab.Canceled)
	})
}

func TestArtifactMayOnlyBeRepeatedWithTheSameBytes(t *testing.T) {
	job, _, calls := start(t, gitlabsim.Options{}).run(gitlabsim.Spec{})
	check(t, upload(t, calls, "archive", "one"))
	check(t, upload(t, calls, "archive", "one"))
	check(t, upload(t, calls, "junit", "two"))
	equal(t, gitlab.StatusCode(upload(t, calls, "archive", "two")), http.StatusBadRequest)
	equal(t, job.Snapshot().Artifacts, map[string][]byte{"archive": []byte("one"), "junit": []byte("two")})
}

func TestLostRepliesTakeEffect(t *testing.T) {
	f := start(t, gitlabsim.Options{})
	f.SetOutage(gitlabsim.LostReplies)
	job, _, calls := f.run(gitlabsim.Spec{})
	_, logErr := calls.AppendLog(t.Context(), 0, []byte("kept"), false)
	uploadErr := upload(t, calls, "archive", "kept")
	_, updateErr := calls.Update(t.Context(), gitlab.Update{State: gitlab.Success})
	for _, err := range []error{logErr, uploadErr, updateErr} {
		if _, lost := errors.AsType[*gitlab.NetworkError](err); !lost {
			t.Errorf("got %v, want a network error", err)
		}
	}
	got := job.Snapshot()
	equal(t, []string{string(got.Trace), string(got.Artifacts["archive"]), string(got.State)}, []string{"kept", "kept", "success"})
}

func TestWaitLine(t *testing.T) {
	job, _, calls := start(t, gitlabsim.Options{}).run(gitlabsim.Spec{})
	found, missed := make(chan error), make(chan error)
	go func() { found <- job.WaitLine(t.Context(), "ready") }()
	go func() { missed <- job.WaitLine(t.Context(), "read") }()
	appendLog(t, calls, 0, "ready\n")
	check(t, <-found)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantError(t, job.WaitLine(ctx, "other"), "context canceled")
	job.Abort()
	wantError(t, <-missed, `ended as canceled without the line "read"`)
	check(t, job.WaitLine(t.Context(), "ready"))
}

func TestLines(t *testing.T) {
	const at = "2026-03-04T10:15:02.041337Z "
	for name, c := range map[string]struct{ trace, want string }{
		"of an empty log are none":        {"", ""},
		"need no stamps":                  {"one\r\n\ntwo", "one\n\ntwo\n"},
		"lose their stamps and colours":   {at + "00O \x1b[32;1m$ make\x1b[0;m\n" + at + "01O \n", "$ make\n\n"},
		"continue their own stream":       {at + "01O a\n" + at + "01E b\n" + at + "01O+c\n" + at + "01E+d\n", "ac\nbd\n"},
		"may start with a continuation":   {at + "0fO+a\n", "a\n"},
		"keep text that was written over": {at + "01E 40%\r\n" + at + "01E+100%\n", "40%\r100%\n"},
		"lose their section markers": {
			at + "00O section_start:1:get_sources[collapsed=true]\r\x1b[0K\n" + at + "00O+Title\n" + at + "00O section_end:2:get_sources\r\x1b[0K\n",
			"Title\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			snapshot := gitlabsim.Snapshot{Trace: []byte(c.trace)}
			equal(t, snapshot.Text(), c.want)
			equal(t, string(snapshot.Trace), c.trace)
		})
	}
}
