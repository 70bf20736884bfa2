package config

import (
	"fmt"
	"strings"
	"testing"
)

func examineSessionServer(text string) (*Config, string) {
	review := Examine("config.toml", []byte(text), ExamineOptions{LookupEnv: func(name string) (string, bool) {
		value, set := map[string]string{"IP4": "10.1.2.3", "IP6": "fd00::1", AgentImageVariable: "berth"}[name]
		return value, set
	}})
	var findings []string
	for _, f := range review.Findings() {
		findings = append(findings, fmt.Sprint(f.Severity, " ", f.Key, " ", f.Code))
	}
	return review.Config, strings.Join(findings, "; ")
}

func TestSessionServerAddresses(t *testing.T) {
	const off = "off"
	for _, test := range []struct{ listen, advertise, want, findings string }{
		{"", "", off, ""},
		{"10.0.0.1:8093", "", "", ""},
		{"[::]:8093", "runner.example.com:443", "runner.example.com:443", ""},
		{":8093", "[${IP4}]:8093", "10.1.2.3:8093", ""},
		{":8093", "[$IP6]:8093", "[fd00::1]:8093", ""},
		{":8093", "$UNSET.example.com:8093", off, "warning session_server.advertise_address missing"},
		{":8093", "", off, "warning session_server.listen_address missing"},
		{"0.0.0.0:8093", "", off, "warning session_server.listen_address missing"},
		{"8093", "a:1", off, "warning session_server.listen_address invalid-value"},
		{":8093", "https://runner.example.com:8093", off, "warning session_server.advertise_address invalid-value"},
		{":8093", "runner.example.com", off, "warning session_server.advertise_address invalid-value"},
		{":8093", "bücher.example:1", off, "warning session_server.advertise_address invalid-value"},
		{":8093", strings.Repeat("a", 254) + ":1", off, "warning session_server.advertise_address invalid-value"},
		{"", "a:1", off, "warning session_server.advertise_address no-effect"},
	} {
		config, findings := examineSessionServer(fmt.Sprintf("%s[session_server]\nlisten_address = %q\nadvertise_address = %q", shellEntry, test.listen, test.advertise))
		got := config.SessionServer.AdvertiseAddress
		if !config.SessionServer.IsOn() {
			got = off
		}
		if got != test.want || findings != test.findings {
			t.Errorf("%q and %q: got %q with the findings %q", test.listen, test.advertise, got, findings)
		}
	}
}

func TestTheRightToExecIsWantedOnlyWhereJobsHaveATerminal(t *testing.T) {
	const (
		entry  = "[[runners]]\nurl = 'https://gitlab.example.com'\ntoken = 't'\nexecutor = 'kubernetes'\n[[runners.cells]]\nname = 'a'\n"
		driver = "[[runners.cells]]\nname = 'b'\nexecutor = 'custom'\ncustom.run_exec = '/bin/sh'\n"
		server = "[session_server]\nlisten_address = 'host:8093'\n"
	)
	for text, want := range map[string]bool{entry: false, entry + server: true, entry + driver + server: false} {
		config, findings := examineSessionServer(text)
		if got := config.Runners[0].ResolvedCells()[0].Kubernetes.WebTerminal; got != want {
			t.Errorf("got %t for:\n%s", got, text)
		}
		if strings.Contains(findings, "info runners.executor unsupported") != strings.Contains(text, driver) {
			t.Errorf("got the findings %q for:\n%s", findings, text)
		}
	}
}
