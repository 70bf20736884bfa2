package drill

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/manager"
)

// checksFor lists an entry's checks in the order in which they start.
func checksFor(entry config.Runner) []check {
	var noCache string
	if (entry.InContainers() || entry.HasDriver()) && !entry.Cache.HasBucket() {
		noCache = "skipped: there is no bucket in [runners.cache]"
	}
	checks := []check{
		{name: "checkout", proves: "the job has the pipeline's commit", fn: checkCheckout},
		{name: "cancel", proves: "the script stops, and after_script runs", fn: checkCancel, excludeFromTimings: true},
		{name: "variables", proves: "values arrive, and secrets are masked", fn: checkVariables},
		{name: "exit code", proves: "a failure is reported, and after_script runs", fn: checkExitCode},
		{name: "artifacts", proves: "a later job gets an earlier one's files", fn: checkArtifacts},
		{name: "report", proves: "a JUnit report reaches GitLab", fn: checkReport},
		{name: "cache", proves: "one job saves it, and the next restores it", fn: checkCache, skip: noCache},
	}
	if entry.InContainers() {
		unit := "container"
		if entry.InCluster() {
			unit = "pod"
		}
		checks = slices.Concat(
			[]check{{name: unit, proves: "a " + unit + " starts and reaches GitLab", fn: checkStart, exclusive: true, essential: true}},
			checks,
			[]check{{name: "service", proves: "it runs beside the job", fn: checkService, skip: serviceSkipReason(entry)}})
	}
	if entry.OverSSH() {
		checks = slices.Insert(checks, 0, check{name: "host", proves: "a job starts there and reaches GitLab", fn: checkStart, exclusive: true, essential: true})
	}
	if entry.InCluster() && entry.Kubernetes.HasWarmPods() {
		checks = append(checks, check{name: "warm pod", proves: "a job takes a pod that was running already", fn: checkWarmPod, exclusive: true})
	}
	return append(checks, check{
		name:               "restart",
		proves:             "a job outlives its manager, and is adopted",
		fn:                 checkRestart,
		exclusive:          true,
		excludeFromTimings: true,
	})
}

// serviceSkipReason says why the entry's config does not allow the service check, or returns "".
func serviceSkipReason(entry config.Runner) string {
	patterns := entry.Kubernetes.AllowedServices
	if !entry.InCluster() {
		patterns = entry.Docker.AllowedServices
		limit := entry.Docker.ServicesLimit
		if entry.Docker.DisableEntrypointOverwrite || limit != nil && *limit == 0 {
			return "skipped: the runner allows no such service"
		}
	}
	if !config.AllowsImage(patterns, imageOf(entry)) {
		return "skipped: the image is not in allowed_services"
	}
	return ""
}

// printFirstLine returns a script line that prints "found: " and a file's first line.
func printFirstLine(file string) string { return `read -r line <` + file + `; echo "found: $line"` }

// waitUntil returns a script line that waits for a shell condition. It busy-waits in an image that has no sleep.
func waitUntil(condition string) string {
	return "until " + condition + "; do sleep 0.1 || sleep 1 || :; done 2>/dev/null"
}

const showStatus = `echo "after_script: $CI_JOB_STATUS"`

// checkStart verifies that a job starts and can call the simulator. If not, it advises on --advertise-address.
func checkStart(ctx context.Context, t *checkRun) error {
	address := t.sandbox.gitLab.URL()
	t.setActivity("waiting for a job to start and call " + address)
	probe, err := t.expect(ctx, gitlabsim.Spec{
		Variables: []gitlab.Variable{{Key: "GIT_STRATEGY", Value: "none"}},
		Script:    []string{"echo started"},
	}, result{lines: []string{"started"}})
	if err == nil {
		return nil
	}
	switch got := probe.Snapshot(); {
	case strings.Contains(got.Text(), job.ErrNoRoute.Error()):
		t.advice = addressAdvice + addressHint(localAddresses()) + "."
		return fmt.Errorf("jobs cannot reach the drill at %s", address)
	case !hasEnded(probe):
		t.advice = addressAdvice + "."
	}
	return err
}

func checkCheckout(ctx context.Context, t *checkRun) error {
	proof := nonce()
	if err := t.sandbox.gitLab.DefaultProject().Commit(map[string]string{"src/proof": proof + "\n"}); err != nil {
		return err
	}
	_, err := t.expect(ctx, gitlabsim.Spec{Script: []string{printFirstLine("src/proof")}}, result{lines: []string{"found: " + proof}})
	return err
}

func checkVariables(ctx context.Context, t *checkRun) error {
	const awkward = `it's "$HOME" and $(this)`
	secret, content := nonce()+"-ending", nonce()
	_, err := t.expect(ctx, gitlabsim.Spec{
		Variables: []gitlab.Variable{
			{Key: "DRILL_EXPANDED", Value: "job $CI_JOB_NAME"},
			{Key: "DRILL_RAW", Value: awkward, Raw: true},
			{Key: "DRILL_FILE", Value: content + "\n", File: true},
			{Key: "DRILL_SECRET", Value: secret, Masked: true},
		},
		Script: []string{
			`echo "expanded: $DRILL_EXPANDED"`,
			`echo "raw: $DRILL_RAW"`,
			printFirstLine(`"$DRILL_FILE"`),
			`echo "secret: $DRILL_SECRET"`,
			`printf 'in two writes: %s' "${DRILL_SECRET%-*}"; echo "-${DRILL_SECRET#*-}"`,
			`echo "token: $CI_JOB_TOKEN"`,
		},
	}, result{
		lines: []string{"expanded: job " + t.name, "raw: " + awkward, "found: " + content, "secret: [MASKED]", "in two writes: [MASKED]", "token: [MASKED]"},
		lacks: []string{secret},
	})
	return err
}

func checkExitCode(ctx context.Context, t *checkRun) error {
	exitCode := 42
	if t.sandbox.entry.HasDriver() { // which reports any other as 1, unless it writes BUILD_EXIT_CODE_FILE
		exitCode = 1
	}
	_, err := t.expect(ctx, gitlabsim.Spec{
		Script:      []string{fmt.Sprintf("(exit %d)", exitCode), "echo carried on"},
		AfterScript: []string{showStatus},
	}, result{
		state:    gitlab.Failed,
		reason:   gitlab.ScriptFailure,
		exitCode: exitCode,
		lines:    []string{"after_script: failed"},
		lacks:    []string{"carried on"},
	})
	return err
}

func checkArtifacts(ctx context.Context, t *checkRun) error {
	proof := nonce()
	producer, err := t.expect(ctx, gitlabsim.Spec{
		Script:    []string{"echo " + proof + " >built.txt"},
		Artifacts: []gitlab.Artifact{{Paths: []string{"built.txt"}}},
	}, result{})
	if err != nil {
		return err
	}
	_, err = t.expect(ctx, gitlabsim.Spec{Needs: []*gitlabsim.Job{producer}, Script: []string{printFirstLine("built.txt")}}, result{lines: []string{"found: " + proof}})
	return err
}

func checkReport(ctx context.Context, t *checkRun) error {
	report := `<testsuite><testcase name="` + nonce() + `"/></testsuite>`
	tester, err := t.expect(ctx, gitlabsim.Spec{
		Script:    []string{"printf %s '" + report + "' >junit.xml"},
		Artifacts: []gitlab.Artifact{{Type: "junit", Format: "gzip", Paths: []string{"junit.xml"}}},
	}, result{})
	if err != nil {
		return err
	}
	packed, err := gzip.NewReader(bytes.NewReader(tester.Snapshot().Artifacts["junit"]))
	if err != nil {
		return errors.New("no report arrived in gzip format")
	}
	if got, err := io.ReadAll(packed); err != nil || string(got) != report {
		return errors.New("the report that arrived is not the one that the job wrote")
	}
	return nil
}

func checkCache(ctx context.Context, t *checkRun) error {
	proof := nonce()
	cache := func(policy string) []gitlab.Cache {
		return []gitlab.Cache{{Key: "drill", Paths: []string{"cached.txt"}, Policy: policy}}
	}
	// A job succeeds without its cache. The warning is looked for here so that this job's log is the one shown.
	_, err := t.expect(ctx, gitlabsim.Spec{Cache: cache("push"), Script: []string{"echo " + proof + " >cached.txt"}},
		result{lacks: []string{"The cache was not saved"}})
	if err != nil {
		return err
	}
	_, err = t.expect(ctx, gitlabsim.Spec{Cache: cache("pull"), Script: []string{printFirstLine("cached.txt")}}, result{lines: []string{"found: " + proof}})
	return err
}

func checkCancel(ctx context.Context, t *checkRun) error {
	endless := t.start(gitlabsim.Spec{Script: []string{"echo waiting", waitUntil("false")}, AfterScript: []string{showStatus}})
	if err := awaitStep(ctx, endless, "its script", func() bool { return slices.Contains(endless.Snapshot().Lines(), "waiting") }); err != nil {
		return err
	}
	t.setActivity("canceling")
	endless.Cancel()
	return result{state: gitlab.Canceled, lines: []string{"after_script: canceled"}}.await(ctx, endless)
}

// checkService verifies that a service runs beside the job. It answers through the builds volume, since sh cannot open a socket.
func checkService(ctx context.Context, t *checkRun) error {
	sharedFile := `"$CI_BUILDS_DIR/berth-drill-` + nonce() + `"`
	proof := nonce()
	want := result{lines: []string{"found: " + proof}}
	if t.sandbox.entry.InCluster() { // Docker's aliases are in its DNS, which a shell alone cannot ask
		want.lines = append(want.lines, "alias: 127.0.0.1")
	}
	_, err := t.expect(ctx, gitlabsim.Spec{
		Services: []gitlab.Image{{
			Name:       imageOf(t.sandbox.entry),
			Alias:      "drill-service",
			Entrypoint: []string{"sh", "-c"},
			Command:    []string{`trap 'exit 0' TERM; echo "$DRILL_PROOF" >` + sharedFile + ` && while sleep 1; do :; done 2>/dev/null`},
			Variables:  []gitlab.Variable{{Key: "DRILL_PROOF", Value: proof}},
		}},
		Script: []string{
			waitUntil("[ -s " + sharedFile + " ]"),
			printFirstLine(sharedFile),
			`while read -r address names; do case $names in *drill-service*) echo "alias: $address" ;; esac; done </etc/hosts`,
		},
	}, want)
	return err
}

// checkRestart stops the manager during a job's checkout, lets the script run with no manager at all,
// and starts another while the job uploads its artifact.
func checkRestart(ctx context.Context, t *checkRun) error {
	s, proof := t.sandbox, nonce()
	fetch := s.gates.closeAt("/info/refs")
	upload := s.gates.closeAt("/artifacts")
	defer fetch.open()
	defer upload.open()
	orphan := t.start(gitlabsim.Spec{
		Script:    []string{"echo " + proof + " >built.txt", printFirstLine("built.txt")},
		Artifacts: []gitlab.Artifact{{Paths: []string{"built.txt"}}},
	})
	if err := awaitStep(ctx, orphan, "its checkout", fetch.reached.Load); err != nil {
		return err
	}

	t.setActivity("running with no manager")
	s.stopManager((*manager.Manager).Stop)
	fetch.open()
	err := awaitStep(ctx, orphan, "its upload", upload.reached.Load)
	// Whatever has happened, only a manager can clean up.
	if err := s.startManager(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("the second manager did not start: %w", err)
	}
	if err != nil {
		return err
	}

	t.setActivity("waiting for the second manager to adopt the job")
	const adoptionTimeout = 5 * time.Second
	adopted := func() bool { return s.tracker.wasAdopted(orphan.ID()) }
	if !eventually(ctx, adoptionTimeout, adopted) && s.entry.InCluster() {
		t.advice = "The job was not adopted while it ran. A manager with no right to Leases adopts a job only 30 s after its end."
	}
	upload.open()
	if err := (result{lines: []string{"found: " + proof}}).await(ctx, orphan); err != nil {
		return err
	}
	if !eventually(ctx, cleanupTimeout, func() bool { return adopted() && !slices.Contains(s.tracker.outstanding(), orphan.ID()) }) {
		return errors.New("the job succeeded, but the second manager did not adopt it and clean up")
	}
	return nil
}

// awaitStep waits until a running job has reached some point. It fails if the job ends first.
func awaitStep(ctx context.Context, job *gitlabsim.Job, point string, reached func() bool) error {
	inTime := eventually(ctx, jobTimeout, func() bool { return reached() || hasEnded(job) })
	if !inTime || hasEnded(job) {
		return fmt.Errorf("the job should be in %s, but its state is %s", point, job.Snapshot().State)
	}
	return nil
}
