package agent

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

func TestAWarmHelperNeedsBothItsClaimAndItsPlan(t *testing.T) {
	const never = time.Hour
	for name, test := range map[string]struct {
		claimAt, planAt, stopAt time.Duration
		wantError               string
		wantEnd                 time.Duration
	}{
		"the plan comes first":  {time.Second + 100*time.Millisecond, time.Second, never, "", time.Second + 100*time.Millisecond},
		"the claim comes first": {time.Second, 2 * time.Second, never, "", 2 * time.Second},
		"the plan never comes":  {time.Second, never, never, "has not arrived", time.Second + job.WarmPlanTimeout},
		"the claim never comes": {never, time.Second, never, "was not claimed", time.Second + job.WarmPlanTimeout},
		"nothing comes":         {never, never, never, "no job came", job.MaxWarmIdle},
		"the pod is deleted":    {never, never, time.Second, "told to stop", time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			claimFile, planFile := filepath.Join(dir, "claim"), filepath.Join(dir, "plan")
			synctest.Test(t, func(t *testing.T) {
				write := func(file, text string) {
					if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
						t.Error(err)
					}
				}
				write(claimFile, "") // as the kubelet does for an annotation that is not set
				defer time.AfterFunc(test.claimAt, func() { write(claimFile, string(job.KeepBuild)) }).Stop()
				defer time.AfterFunc(test.planAt, func() { write(planFile, "plan") }).Stop()
				ctx, cancel := context.WithTimeout(t.Context(), test.stopAt)
				defer cancel()

				began := time.Now()
				claim, err := awaitClaim(ctx, claimFile, planFile)
				if late := time.Since(began) - test.wantEnd; late < 0 || late > 2*warmPollInterval {
					t.Errorf("it ends after %s", time.Since(began))
				}
				if test.wantError == "" && claim != job.KeepBuild || test.wantError != "" && (err == nil || !strings.Contains(err.Error(), test.wantError)) {
					t.Errorf("got %q, %v", claim, err)
				}
			})
		})
	}
}
