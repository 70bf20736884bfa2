package status

import (
	"context"
	"errors"
	"net"
	"net/http/httptest"
	"testing"
)

func TestServicesLeadToEachManagerOnce(t *testing.T) {
	listen := func(host string) (port string) {
		server := httptest.NewServer(serving(replica(host, nil, Cell{State: Taking})).Routes(false))
		t.Cleanup(server.Close)
		_, port, _ = net.SplitHostPort(server.Listener.Addr().String())
		return port
	}
	own, other := listen("own"), listen("other")
	lookUp := func(_ context.Context, host string) ([]string, error) {
		if host == "gone.ci.svc" {
			return nil, errors.New("no such host")
		}
		return []string{"::1", "127.0.0.1"}, nil
	}

	managers, unresolved := BehindServices(t.Context(), lookUp, []string{"a.ci.svc:" + own, "gone.ci.svc:9252", "b.ci.svc:" + other})
	equal(t, "the unresolved", unresolved, []string{"gone.ci.svc:9252"})
	local := Ask(t.Context(), Endpoints(t.Context(), []string{"127.0.0.1:" + own}), ReportPath)
	all := local.With(Ask(t.Context(), managers, ReportPath))
	if err := all.Missing(); err != nil {
		t.Fatal(err)
	}
	equal(t, "the managers", Explain(all, JobRef{ID: 1}).Managers, []string{"own", "other"})
}

func TestReplicasWithOneHostNameAreToldApartByTheirStart(t *testing.T) {
	first, next := replica("same", nil), replica("same", nil)
	first.Managers[0].Started, next.Managers[0].Started = second(1), second(2)
	all := Answers{Reports: []Report{first}}.With(Answers{Reports: []Report{first, next}})
	equal(t, "the managers", len(all.Reports), 2)
}

func TestTheCoverageCountsOnlyManagersThatHaveSentTheirUse(t *testing.T) {
	counting := replica("a", nil)
	counting.Usage = &Usage{Since: noon}
	answers := Answers{Reports: []Report{counting, replica("old", nil)}, Failures: []error{errors.New("no route")}}
	expectText(t, answers.UsageCoverage(Merge(answers.Reports...)), "covers 1 of the 3 managers asked, and jobs that ended since 2026-03-04 12:00 UTC.")
}
