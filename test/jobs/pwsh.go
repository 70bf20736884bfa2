package jobs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/emulator"
	"github.com/berth-ci/berth/test/rig"
)

// PowerShellConfig returns the settings that RunPowerShell relies on. A caller may add to them.
func PowerShellConfig() rig.Config {
	return rig.Config{
		Concurrent: Config().Concurrent,
		Runner: fmt.Sprintf(`shell = "pwsh"
request_concurrency = 2
proxy_exec = true
environment = ["%s"]
pre_build_script = '$preBuild = "ran"'`, strings.Join(emulator.PowerShellOffline, `", "`)),
	}
}

// RunPowerShell is Run for scripts in PowerShell. They may assume pwsh, git and busybox, and hooks may too.
func RunPowerShell(t *testing.T, r *rig.Rig) { runCases(t, r, powerShellCases) }

// powerShellCases are few jobs with many checks, since pwsh is slow to start.
var powerShellCases = []jobCase{
	{"entries share one shell, and variables arrive as written", everywhere, powerShellEntries},
	{"a failing program ends the script with its exit code", everywhere, powerShellFailingProgram},
	{"a syntax error fails the job and shows the line", everywhere, powerShellSyntaxError},
	{"hooks pass their variables to git and to each other", everywhere, powerShellHooks},
	{"a cancel stops the script and runs after_script", everywhere, powerShellCancel},
}

func powerShellEntries(t *testing.T, r *rig.Rig) {
	const awkward = "it's ‘smart’ \"quoted\" “too” `n $(id) $env:HOME # é\r\n\tsecond line\n'@\n"
	got := r.Enqueue(gitlabsim.Spec{
		Variables: append(vars("HOST", "db", "INPUT", "in"),
			gitlab.Variable{Key: "RAW", Value: awkward, Raw: true},
			gitlab.Variable{Key: "FILE", Value: awkward, File: true, Raw: true}),
		Script: []string{
			`cd src; $carried = 'yes'; function Greet($who) { "hello $who" }`,
			`Greet "$carried from $(Split-Path -Leaf $PWD), $preBuild, $CI_JOB_STATUS, $env:HOST, $INPUT"`,
			"@'\nit's $literal\n'@",
			`cd ..; "stdin=$(cat)"; $null = mkdir out`,
			`[IO.File]::WriteAllText('out/raw', $RAW); sh -c 'printf %s "$RAW" >out/env'; Move-Item $FILE out/file`,
			`'PASSED=a b=$c' >> $env:GITLAB_ENV`,
			`$token = "made-by-$CI_JOB_NAME"; "::add-mask::$token"; sh -c "echo token=$token >&2"`,
			`sh -c 'exit 9'; 'only the last status counts'`,
		},
		AfterScript: []string{`"after: carried=$carried $env:CI_JOB_STATUS $env:PASSED"; Copy-Item $FILE out/again`, `throw 'not fatal'`},
		Artifacts:   []gitlab.Artifact{{Paths: []string{"out"}}},
	}).Expect(rig.Want{
		Lines: []string{"token=[MASKED]"}, Once: []string{"after_script failed, which does not fail the job: exit code 1"}, Lacks: []string{"made-by-job"},
	})
	expectOrder(t, got,
		`$ cd src; $carried = 'yes'; function Greet($who) { "hello $who" }`, "hello yes from src, ran, running, db, in",
		"$ @' # collapsed multi-line command", "it's $literal", "stdin=", "only the last status counts",
		"after: carried= success a b=$c", "Job succeeded")
	expectArchive(t, got, map[string]string{"out/raw": awkward, "out/env": awkward, "out/file": awkward, "out/again": awkward})
}

func powerShellFailingProgram(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{
		Variables:   noCheckout(),
		Script:      []string{"[pscustomobject]@{Column = 'cell'}", "sh -c 'exit 42'", "'unreachable'"},
		AfterScript: []string{`"status=$CI_JOB_STATUS"`},
	}).Expect(rig.Want{
		State: gitlab.Failed, Reason: gitlab.ScriptFailure, ExitCode: 42,
		Lines: []string{"cell", "$ sh -c 'exit 42'", "status=failed"}, Lacks: []string{"unreachable"},
	})
}

func powerShellSyntaxError(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{
		Variables: append(noCheckout(), gitlab.Variable{Key: "SECRET", Value: "correct-horse-battery", Masked: true}),
		Script:    []string{"'unreachable'", "if [ -n bash ]; then"},
	}).Expect(rig.Want{
		State: gitlab.Failed, Reason: gitlab.ScriptFailure, ExitCode: 1,
		Once: []string{"ParserError", "[ -n bash ]; then"}, Lacks: []string{"unreachable", "correct"},
	})
}

func powerShellHooks(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{
		Script: []string{`"script: [$env:FROM_HOOK] $(Test-Path traced)"`},
		Edit: func(payload *gitlab.Payload) {
			payload.Hooks = []gitlab.Step{
				{Name: "pre_get_sources_script", Script: []string{`$env:FROM_HOOK = 'set'; $env:GIT_TRACE = "$RUNNER_TEMP_PROJECT_DIR/trace"`}},
				{Name: "post_get_sources_script", Script: []string{`"hook: $env:FROM_HOOK $(Get-Content README.md)"; Copy-Item $env:GIT_TRACE traced`}},
			}
		},
	}).Expect(rig.Want{Lines: []string{"hook: set hello", "script: [] True"}})
}

func powerShellCancel(_ *testing.T, r *rig.Rig) {
	job := r.Enqueue(gitlabsim.Spec{
		Variables:   noCheckout(),
		Script:      []string{"'started'", "Start-Sleep 600", "'unreachable'"},
		AfterScript: []string{`"status=$CI_JOB_STATUS"`},
	}).AwaitLine("started")
	job.Cancel()
	job.Expect(rig.Want{State: gitlab.Canceled, Lines: []string{"status=canceled"}, Lacks: []string{"unreachable"}})
}
