package manager

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/figure"
	"github.com/berth-ci/berth/test/rig"
)

// memoryCap is the operator's default memory limit for a manager, in MiB.
const memoryCap = 256

// peakMemory returns the most that the manager has had resident, in MiB.
func peakMemory(t *testing.T, m *rig.Manager) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.PID()))
	must(t, err)
	kibibytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	must(t, err)
	return kibibytes >> 10
}

// withMembers returns a job whose payload ends in that JSON.
func withMembers(members string) gitlabsim.Spec {
	return gitlabsim.Spec{Script: []string{"true"}, Corrupt: func(encoded []byte) []byte {
		return fmt.Appendf(bytes.TrimSuffix(bytes.TrimSpace(encoded), []byte("}")), ",%s}", members)
	}}
}

// filling repeats unit until it nearly fills a payload.
func filling(unit string) string { return strings.Repeat(unit, (gitlab.MaxPayload-256<<10)/len(unit)) }

// noise is a text of that size which hardly compresses.
func noise(size int) string {
	random := make([]byte, size*3/4)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // it never fails
	return base64.StdEncoding.EncodeToString(random)
}

// atEveryLimit is just within the limits on size, JSON values, expansion and masked values.
func atEveryLimit() string {
	return fmt.Sprintf(`"dependencies":[%s{}],"variables":[
		{"key":"MASKED","file":true,"masked":true,"value":%q},
		{"key":"A","file":true,"masked":false,"value":%q},
		{"key":"B","file":true,"masked":false,"value":"$A$A$A$A"},
		{"key":"REST","file":true,"masked":false,"value":%q}]`,
		strings.Repeat("null,", 99_000), noise(2<<20-4<<10), noise(1<<20-4<<10), "\n"+noise(gitlab.MaxPayload-3<<20-768<<10))
}

func TestNoPayloadTakesTheManagerPastItsMemory(t *testing.T) {
	b := newBench(t)
	m := b.Start(rig.Config{Runner: "request_concurrency = 2"})
	large := `{"key":"V0","value":"` + strings.Repeat("x", 64<<10) + `"}`
	for _, c := range []struct{ name, members, refusal string }{
		{"references in a variable", `"variables":[` + large + `,{"key":"V1","value":"` + strings.Repeat("$V0", 900) + `"}]`, "limit of 4 MiB"},
		{"references in a cache key", `"variables":[` + large + `],"cache":[{"paths":["a"],"key":"` + strings.Repeat("$V0", 900) + `"}]`, "limit of 4 MiB"},
		{"empty elements", `"services":[` + filling("{},") + `{}]`, "limit of 100000 JSON values"},
		{"a masked value", `"variables":[{"key":"V","masked":true,"value":"` + filling("x") + `"}]`, "limit of 2 MiB"},
		{"a text that a message quotes", `"cache":[{"paths":["a"],"policy":"` + filling("\x7f") + `"}]`, "cache:policy is"},
		{"markup", `"variables":[{"key":"V","file":true,"value":"` + filling("<") + `"}]`, ""},
		{"a job at every limit", atEveryLimit(), ""},
	} {
		want := rig.Want{}
		if c.refusal != "" {
			want = rig.Want{State: gitlab.Failed, Once: []string{c.refusal}}
		}
		for _, each := range []rig.Job{b.Enqueue(withMembers(c.members)), b.Enqueue(withMembers(c.members))} {
			each.Expect(want)
		}
		peak := peakMemory(t, m)
		if peak > memoryCap {
			t.Fatalf("%s took the manager to %d MiB", c.name, peak)
		}
		t.Logf("%d MiB after %s", peak, c.name)
	}
	figure.Record(t, "At scale", "Two jobs at once whose payloads reach every size limit", "Result", "The manager peaks at %d MiB", peakMemory(t, m))
}
