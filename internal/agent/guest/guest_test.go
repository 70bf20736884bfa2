package guest

import (
	"encoding/base64"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/version"
)

func TestRepliesAreTakenOutWhereverWritesEnd(t *testing.T) {
	marker := NewMarker()
	result := Result{Failure: &job.Failure{Message: "two\nlines"}, Caches: []string{"key: hit"}}
	var reply strings.Builder
	if err := marker.WriteResult(&reply, result); err != nil {
		t.Fatal(err)
	}
	const text = "é berth-reply- b\nunfinished"
	// As through a terminal, and with the last newline trimmed.
	output := text + string(marker) + "no-agent Darwin arm64\r\n" + string(marker) + "result damaged\n" + text + strings.TrimSpace(reply.String())
	for size := 1; size <= len(output); size++ {
		var passed strings.Builder
		replies := NewReplies(marker)
		filter := replies.Filter(&passed)
		for chunk := range slices.Chunk([]byte(output), size) {
			_, _ = filter.Write(chunk)
		}
		diff := cmp.Diff(Reply{NeedsAgent: &Platform{"darwin", "arm64"}, Result: &result}, replies.Finish())
		if diff != "" || passed.String() != text+text {
			t.Fatalf("in writes of %d bytes, it passed %q (-want +got):\n%s", size, &passed, diff)
		}
	}
}

func TestTheProbeRepliesEvenWhenItIsTraced(t *testing.T) {
	scripts := Scripts{Marker: NewMarker(), Copy: "/no/such/copy", HostAgent: "/no/such/agent"}
	probe := exec.Command("sh", "-xv")
	probe.Dir = "/"
	probe.Env = []string{"PATH=/usr/bin:/bin"}
	probe.Stdin = strings.NewReader(scripts.Probe("it's $(far)"))
	output, err := probe.CombinedOutput()
	if err != nil {
		t.Fatal(err)
	}
	var passed strings.Builder
	replies := NewReplies(scripts.Marker)
	_, _ = replies.Filter(&passed).Write(output)
	if diff := cmp.Diff(Reply{WorkingDir: "/", NeedsAgent: &Platform{runtime.GOOS, runtime.GOARCH}}, replies.Finish()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if !strings.Contains(passed.String(), " via it's $(far)...\n") {
		t.Errorf("it printed:\n%s", &passed)
	}
}

func TestAScriptThatIsPrintedDoesNotShowThePlan(t *testing.T) {
	scripts := Scripts{Marker: NewMarker()}
	var passed strings.Builder
	replies := NewReplies(scripts.Marker)
	request := Request{Marker: scripts.Marker, Stage: GetSources, Plan: []byte("secret")}
	_, _ = replies.Filter(&passed).Write([]byte(scripts.Stage(request, "")))
	if reply := replies.Finish(); reply != (Reply{}) || strings.Contains(passed.String(), base64.StdEncoding.EncodeToString(request.Plan)) {
		t.Errorf("it replied %+v, and printed:\n%s", reply, &passed)
	}
}

func TestAnAgentOfTheSameSourceIsFoundWhateverItsPlatform(t *testing.T) {
	own := version.String()
	for said, isFound := range map[string]bool{
		own: true,
		strings.Replace(own, version.Platform, "plan9/arm", 1):  true,
		strings.Replace(own, runtime.Version(), "go1.99", 1):    true,
		strings.Replace(own, version.Release, "99.0.0", 1):      false,
		strings.Replace(own, version.Revision(), "0123abcd", 1): false,
	} {
		scripts := Scripts{Marker: NewMarker(), Copy: t.TempDir() + "/agent"}
		if err := os.WriteFile(scripts.Copy, []byte("#!/bin/sh\necho 'berth-agent "+said+"'\n"), 0o700); err != nil {
			t.Fatal(err)
		}
		output, err := exec.Command("sh", "-c", scripts.find()+`echo "found $berth_agent"`).Output()
		if err != nil || strings.Contains(string(output), "found "+scripts.Copy) != isFound {
			t.Errorf("%s: got %q, %v", said, output, err)
		}
	}
}
