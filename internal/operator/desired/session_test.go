package desired

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
)

func TestOnlyARunnerWithASessionServerGetsOneAndTheRightToExec(t *testing.T) {
	for spec, want := range map[string]bool{"": false, "session_server: {}": true} {
		o := runner(t, spec)
		review, err := o.Review(Policy{}, nil)
		if err != nil || len(review.Warnings) > 0 {
			t.Fatal(err, review.Warnings)
		}
		text, err := o.Config(Inputs{Tokens: map[string]string{"ci": "glrt-a"}})
		if err != nil {
			t.Fatal(err)
		}
		mayExec := slices.ContainsFunc(review.Rules["team"], func(rule rbacv1.PolicyRule) bool { return rule.Resources[0] == "pods/exec" })
		if mayExec != want || strings.Contains(string(text), "session_server") != want {
			t.Errorf("%q gives the rules %v, and the config:\n%s", spec, review.Rules, text)
		}
	}
}
