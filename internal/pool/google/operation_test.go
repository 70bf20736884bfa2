package google

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/config"
)

// The codes and messages are those that Compute Engine has given to other clients.
const (
	underWay       = `{"kind": "compute#operation", "name": "operation-1", "status": "RUNNING", "progress": 0}`
	succeeded      = `{"kind": "compute#operation", "name": "operation-1", "status": "DONE", "progress": 100}`
	conditionUnmet = `{"name": "operation-1", "status": "DONE", "httpErrorStatusCode": 412, "error": {"errors": [{"code": "CONDITION_NOT_MET",
		"message": "CreateInstances cannot be used when UpdatePolicy type is set to PROACTIVE and replacementMethod to SUBSTITUTE."}]}}`
	cannotActAs = `{"name": "operation-1", "status": "DONE", "httpErrorStatusCode": 400, "error": {"errors": [{"code": "SERVICE_ACCOUNT_ACCESS_DENIED",
		"message": "The user does not have access to service account 'vm@p.iam.gserviceaccount.com'."}]}}`

	regional = "regions/z/instanceGroupManagers/ci"
)

// exchange is a call that is expected, and its answer. A body is compared only if it is given, and a status of 0 is 200.
type exchange struct {
	call, body string
	status     int
	answer     string
}

// replay returns a regional group whose cloud expects exactly those calls, and its log.
func replay(t *testing.T, exchanges ...exchange) (*Group, *bytes.Buffer) {
	t.Helper()
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		call := r.Method + " " + strings.TrimPrefix(r.URL.Path, "/projects/p/")
		body, _ := io.ReadAll(r.Body)
		if len(exchanges) == 0 || call != exchanges[0].call || exchanges[0].body != "" && exchanges[0].body != string(body) {
			t.Errorf("got %s %s, want the first of %v", call, body, exchanges)
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		w.WriteHeader(max(exchanges[0].status, http.StatusOK))
		fmt.Fprint(w, exchanges[0].answer)
		exchanges = exchanges[1:]
	}))
	t.Cleanup(func() {
		server.Close()
		if len(exchanges) > 0 {
			t.Errorf("these calls were not made: %v", exchanges)
		}
	})
	log := &bytes.Buffer{}
	return newGroup(server.Client(), server.URL, config.PluginConfig{Name: "ci", Project: "p", Region: "z"}, slog.New(slog.NewTextHandler(log, nil))), log
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want %s", err, part)
	}
}

func TestACreationThatFailsAfterItWasAcceptedIsSeen(t *testing.T) {
	const wait = "POST regions/z/operations/operation-1/wait"
	group, _ := replay(t,
		exchange{call: "POST " + regional + "/createInstances", answer: underWay},
		exchange{call: wait, answer: underWay},
		exchange{call: wait, status: http.StatusServiceUnavailable},
		exchange{call: wait, answer: conditionUnmet},
	)
	expectError(t, group.Create(t.Context(), 1), "CONDITION_NOT_MET: CreateInstances cannot")
}

func TestAKeyThatIsRefusedIsSeenInTheMachinesZone(t *testing.T) {
	group, _ := replay(t,
		exchange{call: "GET zones/z-a/instances/a", answer: "{}"},
		exchange{call: "POST zones/z-a/instances/a/setMetadata", answer: underWay},
		exchange{call: "POST zones/z-a/operations/operation-1/wait", answer: cannotActAs},
	)
	expectError(t, group.DeliverKey(t.Context(), "z-a/a/1", "fleeting", "ssh-ed25519 A"), "SERVICE_ACCOUNT_ACCESS_DENIED")
}

func TestARoleThatMayNotReadOperationsStillWorksAndIsToldOnce(t *testing.T) {
	accepted := exchange{call: "POST " + regional + "/createInstances", answer: underWay}
	forbidden := exchange{call: "POST regions/z/operations/operation-1/wait", status: http.StatusForbidden}
	group, log := replay(t, accepted, forbidden, accepted, forbidden)
	for range 2 {
		if err := group.Create(t.Context(), 1); err != nil {
			t.Error(err)
		}
	}
	if strings.Count(log.String(), "compute.regionOperations.get") != 1 {
		t.Errorf("the log is %q", log)
	}
}

func TestOnlyMembersThatDoNotExistAreCanceled(t *testing.T) {
	members := fmt.Sprintf(`{"managedInstances": [
		{"name": "busy", "instance": "%[1]sbusy", "id": "1", "instanceStatus": "RUNNING", "currentAction": "NONE"},
		{"name": "booting", "instance": "%[1]sbooting", "id": "2", "instanceStatus": "STAGING", "currentAction": "CREATING"},
		{"name": "going", "instance": "%[1]sgoing", "currentAction": "DELETING"},
		{"name": "owed", "instance": "%[1]sowed", "currentAction": "CREATING"},
		{"name": "preempted", "instance": "%[1]spreempted", "currentAction": "RECREATING"},
		{"name": "queued", "currentAction": "CREATING"}]}`, "https://www.googleapis.com/compute/v1/projects/p/zones/z-a/instances/")
	deletion := func(instances string) exchange {
		return exchange{call: "POST " + regional + "/deleteInstances", body: `{"instances":[` + instances + `],"skipInstancesOnValidationError":true}`, answer: succeeded}
	}
	group, _ := replay(t,
		exchange{call: "POST " + regional + "/listManagedInstances", answer: members},
		deletion(`"zones/z-a/instances/owed","zones/z-a/instances/preempted"`),
		deletion(`"queued"`),
	)
	if err := group.CancelPending(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestSettingsThatDeleteBusyMachinesAreNamed(t *testing.T) {
	const twoZones = `"region": "z", "distributionPolicy": {"zones": [{"zone": "z-a"}, {"zone": "z-b"}]}`
	const redistribution = "set its updatePolicy.instanceRedistributionType to NONE"
	for settings, want := range map[string][]string{
		`"zone": "z-a", "updatePolicy": {"type": "OPPORTUNISTIC"}`:                 nil,
		`"region": "z", "distributionPolicy": {"zones": [{"zone": "z-a"}]}`:        nil,
		twoZones + `, "updatePolicy": {"instanceRedistributionType": "NONE"}`:      nil,
		twoZones + `, "updatePolicy": {"instanceRedistributionType": "PROACTIVE"}`: {redistribution},
		twoZones: {redistribution},
		`"updatePolicy": {"type": "PROACTIVE"}, "status": {"autoscaler": "a"}`: {"set its updatePolicy.type to OPPORTUNISTIC", "remove the autoscaler"},
	} {
		group, _ := replay(t, exchange{call: "GET " + regional, answer: "{" + settings + "}"})
		remedies, err := group.Audit(t.Context())
		for i, warning := range remedies {
			_, remedies[i], _ = strings.Cut(warning, "; ")
		}
		if diff := cmp.Diff(want, remedies); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", settings, err, diff)
		}
	}
}
