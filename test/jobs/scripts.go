package jobs

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var scriptCases = []jobCase{
	{"entries share one shell", everywhere, entries},
	{"a failing entry ends the script with its exit code", everywhere, failingEntry},
	{"after_script fails a job only if asked to", everywhere, failingAfterScript},
	{"variables arrive as written", everywhere, variables},
	{"each stage gets the file variables as they were sent", everywhere, changedFileVariables},
	{"secrets are masked across writes, in a stamped log with sections", everywhere, maskedLog},
	{"a script adds masks while it runs", everywhere, addedMasks},
	{"a script that adds too many masks prints no more", everywhere, tooManyMasks},
	{"CI_DEBUG_TRACE shows each command, and no secret", everywhere, debugTrace},
	{"output_limit cuts the log and keeps its end", everywhere, limitedLog},
	{"what a filter prints after the script's end is in the log", everywhere, filteredOutput},
	{"BASH_ENV is read before each stage", everywhere, bashEnv},
	{"a variable too large for a program is named", everywhere, largeVariable},
	{"nothing after the script looks like coverage", everywhere, coverage},
	{"a login shell reads the profile but not the logout file", withoutDriver, loginShell},
}

func entries(t *testing.T, r *rig.Rig) {
	got := r.Enqueue(gitlabsim.Spec{
		Script: []string{
			"cd src; export CARRIED=yes; greet() { echo \"hello $1\"; }",
			`greet "$CARRIED from ${PWD##*/}, $PRE_BUILD, $CI_JOB_STATUS"`,
			"cat <<'END'\nit's $literal\nEND",
			"false && echo unreachable", "! true",
			`echo "stdin=$(cat)"; test ! -t 1`, "echo complaint >&2", "printf unfinished",
		},
		AfterScript: []string{`echo "after: carried=$CARRIED pre=$PRE_BUILD dir=${PWD#$CI_PROJECT_DIR} $CI_JOB_STATUS"`},
		Edit: func(payload *gitlab.Payload) {
			payload.Steps = append(payload.Steps, gitlab.Step{Name: "release", Script: []string{"echo 'release of $CI_JOB_NAME'", "exit 0", "echo skipped"}})
		},
	}).Expect(rig.Want{Lines: []string{"complaint"}, Lacks: []string{"skipped", "WARNING"}})
	expectOrder(t, got,
		`$ greet "$CARRIED from ${PWD##*/}, $PRE_BUILD, $CI_JOB_STATUS"`, "hello yes from src, ran, running",
		"$ cat <<'END' # collapsed multi-line command", "it's $literal", "stdin=", "post-build", "release of job",
		"after: carried= pre= dir= success", "Job succeeded")
}

func failingEntry(t *testing.T, r *rig.Rig) {
	got := r.Enqueue(gitlabsim.Spec{
		Variables:   noCheckout("AFTER_SCRIPT_IGNORE_ERRORS", "false"),
		Script:      []string{"touch result", "echo first\n(exit 42) | cat\necho unreachable", "echo unreachable"},
		AfterScript: []string{"echo status=$CI_JOB_STATUS", "exit 7"},
		Artifacts: []gitlab.Artifact{
			{Paths: []string{"result"}},
			{Paths: []string{"result"}, When: gitlab.Always, Type: "codequality", Format: "raw"},
		},
	}).Expect(rig.Want{
		State: gitlab.Failed, Reason: gitlab.ScriptFailure, ExitCode: 42,
		Lines: []string{"first", "status=failed", "ERROR: Job failed: exit code 42"}, Lacks: []string{"unreachable", "post-build"},
	})
	if _, found := got.Artifacts["codequality"]; !found || len(got.Artifacts) != 1 {
		t.Errorf("the failed job has %d artifacts, want only its report", len(got.Artifacts))
	}
}

func failingAfterScript(_ *testing.T, r *rig.Rig) {
	slow := r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout("RUNNER_AFTER_SCRIPT_TIMEOUT", "1s"), Script: []string{"true"}, AfterScript: []string{"sleep 600"},
	})
	r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout("AFTER_SCRIPT_IGNORE_ERRORS", "false"), Script: []string{"true"}, AfterScript: []string{"exit 7"},
	}).Expect(rig.Want{State: gitlab.Failed, Reason: gitlab.ScriptFailure, ExitCode: 7})
	slow.Expect(rig.Want{Once: []string{"after_script failed, which does not fail the job", "(RUNNER_AFTER_SCRIPT_TIMEOUT)"}})
}

func variables(t *testing.T, r *rig.Rig) {
	const awkward = "it's \"quoted\" `id` $(id) \\n * é\n\tsecond line\n"
	got := r.Enqueue(gitlabsim.Spec{
		Variables: append(noCheckout("OVERRIDDEN", "first", "OVERRIDDEN", "job", "not-a-name", "x",
			"EXPANDED", "$FROM_CONFIG ${OVERRIDDEN} [$UNKNOWN] $$5", "REFERENCE", "$FILE"),
			gitlab.Variable{Key: "RAW", Value: awkward + "$OVERRIDDEN", Raw: true},
			gitlab.Variable{Key: "FILE", Value: "for $CI_JOB_NAME\nend", File: true}),
		Script: []string{
			`mkdir out; printf %s "$RAW" > out/raw; printf %s "$EXPANDED" > out/expanded; cp "$FILE" out/file`,
			`test "$FILE" = "$CI_PROJECT_DIR.tmp/FILE"; test "$REFERENCE" = "$FILE"`,
			`echo "runner=$CI_SERVER $CI_JOB_TIMEOUT $CI_SHARED_ENVIRONMENT$CI_DISPOSABLE_ENVIRONMENT"`,
			`printf '%s\n' 'PASSED=a b=$c' FOLDER=out 'not an assignment' >> "$GITLAB_ENV"`,
		},
		AfterScript: []string{`printf %s "$PASSED" > out/passed`},
		Artifacts:   []gitlab.Artifact{{Paths: []string{"$FOLDER"}}},
	}).Expect(rig.Want{Lines: []string{"runner=yes 300 true"}, Once: []string{`"not-a-name" is not set`}})
	expectArchive(t, got, map[string]string{
		"out/raw": awkward + "$OVERRIDDEN", "out/expanded": "config job [] $5", "out/file": "for job\nend", "out/passed": "a b=$c",
	})
}

var (
	stamped = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z 0[01][OE][ +]`)
	marker  = regexp.MustCompile(`section_(start|end):\d+:(\w+)(?:\[collapsed=true\])?\r`)
)

func maskedLog(t *testing.T, r *rig.Rig) {
	const secret = "correct-horse-battery"
	got := r.Enqueue(gitlabsim.Spec{
		Variables: append(noCheckout(), gitlab.Variable{Key: "SECRET", Value: secret, Masked: true}),
		Script: []string{
			`printf "split=${SECRET:0:9}"; sleep 0.3; printf "${SECRET:9}\n"`,
			`echo "stderr=$SECRET" >&2; echo "token=$CI_JOB_TOKEN"`,
			`echo "prefixed=glpat-$CI_JOB_ID https://example.com/?private_token=$CI_JOB_ID&page=2"`,
			`printf "almost=${SECRET:0:7}"; exit`,
		},
		AfterScript: []string{`set -x; : "$SECRET"`},
	}).Expect(rig.Want{Lacks: []string{secret}, Lines: []string{
		"split=[MASKED]", "stderr=[MASKED]", "token=[MASKED]", "almost=correct",
		"prefixed=glpat-[MASKED] https://example.com/?private_token=[MASKED]&page=2",
	}})

	for record := range bytes.Lines(got.Trace) {
		if !stamped.Match(record) {
			t.Errorf("the record %q has no stamp", record)
		}
	}
	stream := "01E"
	if r.Executor == "custom" { // with proxy_exec, a driver's script has one stream
		stream = "01O"
	}
	if !bytes.Contains(got.Trace, []byte(" "+stream+" stderr=")) {
		t.Errorf("standard error is not marked as %s", stream)
	}
	var sections, want []string
	for _, match := range marker.FindAllStringSubmatch(string(got.Trace), -1) {
		sections = append(sections, match[1]+" "+match[2])
	}
	for _, name := range []string{"prepare_executor", "prepare_script", "get_sources", "step_script", "after_script", "job_usage"} {
		want = append(want, "start "+name, "end "+name)
	}
	if diff := cmp.Diff(want, sections); diff != "" {
		t.Errorf("sections (-want +got):\n%s", diff)
	}
}

func limitedLog(t *testing.T, r *rig.Rig) {
	got := r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout("FF_TIMESTAMPS", "false"), Script: []string{"seq 200000; echo the-error; exit 3"},
	}).Expect(rig.Want{
		State: gitlab.Failed, ExitCode: 3, Once: []string{"output_limit"},
		Lines: []string{"1", "200000", "the-error", "ERROR: Job failed: exit code 3"}, Lacks: []string{"\n100000\n"},
	})
	if size := len(got.Trace) >> 10; size < outputLimit-1 || size > outputLimit+4 {
		t.Errorf("the log has %d KiB, want about %d", size, outputLimit)
	}
	if !strings.HasPrefix(string(got.Trace), "Running with berth") {
		t.Errorf("without timestamps the log begins %.40q", got.Trace)
	}
}

// loginShell changes the home folder of all cases, which must not mind.
func loginShell(t *testing.T, r *rig.Rig) {
	must(t, os.WriteFile(filepath.Join(r.Dir, ".bash_logout"), []byte("echo logging-out; exit 1\n"), 0o644))
	must(t, os.WriteFile(filepath.Join(r.Dir, ".bash_profile"), []byte("export FROM_CONFIG=profile; tool() { echo tool-ran; }\n"), 0o644))
	r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout(), Script: []string{"tool", "echo value=$FROM_CONFIG", "exit 0"},
	}).Expect(rig.Want{Lines: []string{"tool-ran", "value=config"}, Lacks: []string{"logging-out"}})
}

func debugTrace(t *testing.T, r *rig.Rig) {
	got := r.Enqueue(gitlabsim.Spec{
		Variables: append(noCheckout("CI_DEBUG_TRACE", "true"), gitlab.Variable{Key: "SECRET", Value: "correct-horse-battery", Masked: true}),
		Script:    []string{`test -n "$SECRET"`},
	}).Expect(rig.Want{Lacks: []string{"correct-horse"}})
	if !strings.Contains(got.Text(), "+ test -n [MASKED]") {
		t.Errorf("the command is not traced:\n%s", got.Text())
	}
}

func filteredOutput(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{Variables: noCheckout(), Script: []string{
		`exec > >(sleep 0.3; while read -r line; do echo "filtered $line"; done) 2>&1`, "seq 300", "exit 7",
	}}).Expect(rig.Want{State: gitlab.Failed, ExitCode: 7, Lines: []string{"filtered 1", "filtered 300"}})
}

func bashEnv(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{
		Project:     addProject(r, "jobs/bash-env", map[string]string{"ci/env.sh": `greet() { echo "$1 of $NAME"; }; NAME=$CI_JOB_NAME`}),
		Variables:   vars("BASH_ENV", "$CI_PROJECT_DIR/ci/env.sh"),
		Script:      []string{"greet script"},
		AfterScript: []string{"greet after_script"},
	}).Expect(rig.Want{Lines: []string{"script of job", "after_script of job"}})
}

func largeVariable(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{
		Project:   addProject(r, "jobs/large-variable", map[string]string{"file": "checked out\n"}),
		Variables: vars("HUGE", strings.Repeat("x", 200<<10)),
		Script:    []string{`read -r line < file; echo "$line with ${#HUGE}"`, "git --version"},
	}).Expect(rig.Want{
		State: gitlab.Failed, Reason: gitlab.ScriptFailure, Lines: []string{"checked out with 204800"},
		Once: []string{"exit code 126: no program can start while the variable HUGE is over 128 KiB"},
	})
}

func coverage(t *testing.T, r *rig.Rig) {
	got := r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout(),
		Script:    []string{"touch app-1.2", "echo covered: 87.5%"},
		Cache:     []gitlab.Cache{{Key: "go-1.26", Paths: []string{"app-1.2", "100%"}}},
		Artifacts: []gitlab.Artifact{{Name: "app-1.2.3", Paths: []string{"app-1.2"}}},
	}).Expect(rig.Want{})
	for pattern, want := range map[string]string{`\d+%`: "5%", `\d+\.\d+`: "87.5"} {
		matches := regexp.MustCompile(pattern).FindAllString(got.Text(), -1)
		if last := matches[len(matches)-1]; last != want {
			t.Errorf("with /%s/ GitLab would record %s from:\n%s", pattern, last, got.Text())
		}
	}
}

func changedFileVariables(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{
		Variables: []gitlab.Variable{
			{Key: "MOVED", Value: "it's 100%", File: true},
			{Key: "EDITED", Value: "original", File: true},
			{Key: "KEPT", Value: "overridden", File: true},
			{Key: "KEPT", Value: "kept", File: true},
		},
		Script:      []string{`mv "$MOVED" key; echo more >> "$EDITED"; chmod 400 "$KEPT"`},
		AfterScript: []string{`chmod 400 "$MOVED"`, `echo "files=$(cat "$MOVED"), $(cat "$EDITED"), $(cat "$KEPT")"`},
	}).Expect(rig.Want{Lines: []string{"files=it's 100%, original, kept"}, Lacks: []string{"WARNING", "denied"}})
}
