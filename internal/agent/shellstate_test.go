package agent

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestOnlyWhatAHookChangedOverridesALaterEnvironment(t *testing.T) {
	state := parseShellState("0027\nSAME=1\x00CHANGED=two\nlines\x00ADDED=\x00BASH_FUNC_f%%=() { :; }\x00")
	changes := changesBetween([]string{"SAME=0", "SAME=1", "CHANGED=1", "DROPPED=1"}, state.env)
	got := changes.apply([]string{"SAME=later", "CHANGED=later", "DROPPED=later"})
	if want := []string{"SAME=later", "CHANGED=later", "ADDED=", "CHANGED=two\nlines"}; state.umask != 0o27 || !slices.Equal(got, want) {
		t.Errorf("got the umask %o and %q, want 27 and %q", state.umask, got, want)
	}
}

func TestAShellThatReportedNothingHasNoState(t *testing.T) {
	for _, text := range []string{"", "0022\n", "u=rwx\nA=1\x00"} {
		if state := parseShellState(text); state != nil {
			t.Errorf("%q gives %+v", text, state)
		}
	}
}

func TestAnEnvironmentThatIsTooLargeNamesAVariable(t *testing.T) {
	var many []string
	for i := range 30 {
		many = append(many, "V"+strconv.Itoa(i)+"="+strings.Repeat("x", 100<<10+i))
	}
	if got := explainOversizedEnv(many[:10]); got != "" {
		t.Errorf("a megabyte of variables: %s", got)
	}
	if got := explainOversizedEnv(many); !strings.Contains(got, "3000 KiB") || !strings.Contains(got, "V29") {
		t.Errorf("three megabytes of variables: %q", got)
	}
}
