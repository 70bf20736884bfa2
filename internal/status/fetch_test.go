package status

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestEachSpellingOfAnAddressLeadsToTheManager(t *testing.T) {
	for address, want := range map[string]string{
		"localhost":                     "http://localhost:9252",
		":9090":                         "http://localhost:9090",
		"0.0.0.0:9090":                  "http://localhost:9090",
		"127.0.0.1":                     "http://127.0.0.1:9252",
		"[::1]:9090":                    "http://[::1]:9090",
		"https://localhost/":            "https://localhost",
		"https://localhost/ci/status":   "https://localhost/ci",
		"https://localhost/status.json": "https://localhost",
	} {
		if got := resolveURLs(t.Context(), address); !slices.Equal(got, []string{want}) {
			t.Errorf("%s leads to %q, want %s", address, got, want)
		}
	}
}

func TestTheManagersThatAnswerAreMergedAndTheRestNamed(t *testing.T) {
	listen := func(handler http.Handler) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.URL
	}
	busy := listen(serving(replica("a", []Job{{ID: 1}}, Cell{State: Taking})).Routes(false))
	idle := listen(serving(replica("b", nil, Cell{State: Taking})).Routes(false))
	other := listen(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }))

	managers := Endpoints(t.Context(), []string{busy, busy + "/status", idle, other, "http://user:SECRET@[broken"})
	answers := Ask(t.Context(), managers, ReportPath)
	report := Merge(answers.Reports...)

	if len(report.Managers) != 2 || report.Concurrent != 20 || report.JobCount() != 1 {
		t.Fatalf("got %+v", report)
	}
	if free := report.Runners[0].Cells[0].Free; free != 19 {
		t.Errorf("the fleet has room for %d jobs, want 19", free)
	}
	message := fmt.Sprint(answers.Missing())
	expectText(t, message, other+`/status.json answers "200 OK", and not with a Berth manager's status`, "neither host:port nor a URL")
	if strings.Contains(message, "SECRET") {
		t.Errorf("a password is in %q", message)
	}
}

func TestAPodIsAskedWithoutTheProxy(t *testing.T) {
	pod := httptest.NewServer(serving(replica("a", nil, Cell{State: Taking})).Routes(false))
	defer pod.Close()
	// Go exempts loopback from HTTP_PROXY, so the default transport is given a proxy here.
	direct := http.DefaultTransport
	defer func() { http.DefaultTransport = direct }()
	http.DefaultTransport = &http.Transport{Proxy: func(*http.Request) (*url.URL, error) { return nil, errors.New("the proxy has no route to pods") }}

	if _, err := PodEndpoint(pod.Listener.Addr().String())(t.Context(), ReportPath); err != nil {
		t.Error(err)
	}
}
