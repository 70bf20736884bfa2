package check

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// sshEntry ends on line 5.
const sshEntry = `[[runners]]
name = "lab"
url = "https://gitlab.example.com"
token = "glrt-0123456789abcdefghij"
executor = "ssh"
`

func TestFindingsOnAnSSHEntry(t *testing.T) {
	const table = "[runners.ssh]\nidentity_file = 'key'\n"
	for _, c := range []struct{ name, tail, want string }{
		{"a whole table passes", table + "host = 'lab'\nport = '2222'\nuser = 'ci'\nknown_hosts_file = 'hosts'", ""},
		{"an IPv6 address passes", table + "host = 'fd00::1'", ""},
		{"so does one in brackets", table + "host = '[fd00::1]'", ""},
		{"each cell may have its own host", table + "[[runners.cells]]\nname = 'lab'\ncount = 2\nssh.host = 'lab${CELL}'", ""},
		{"there is no table", "", "error 5 runners.executor unsupported-executor"},
		{"the host has a port", table + "host = 'lab:22'", "error 8 runners.ssh.host invalid-value"},
		{"the host has a user", table + "host = 'ci@lab'", "error 8 runners.ssh.host invalid-value"},
		{"the port is too high", table + "port = '65536'", "error 8 runners.ssh.port invalid-value"},
		{"the port is no string", table + "port = 22", "error 8 runners.ssh.port wrong-type"},
		{"there is nothing to log in with", "[runners.ssh]\nhost = 'lab'", "warning 6 runners.ssh.identity_file missing"},
		{"any host key will do", table + "disable_strict_host_key_checking = true", "warning 8 runners.ssh.disable_strict_host_key_checking unchecked-host-key"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := describe(File("config.toml", []byte(sshEntry+c.tail))); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestExplainDescribesAHostUnlessAnEntryHasPods(t *testing.T) {
	file := sshEntry + "cache_dir = '/srv/cache'\n[runners.ssh]\nhost = 'lab'\nuser = 'ci'\npassword = 'short'\nidentity_file = '/etc/key'\n"
	explain := func(file, name string) string {
		var out strings.Builder
		if err := File("config.toml", []byte(file)).Explain(&out, SampleJob{Name: name}); err != nil {
			t.Fatal(err)
		}
		return out.String()
	}
	const want = `Jobs of lab run as ci@lab:22

Login      the key in /etc/key, or else a password
Host key   must be in the manager's ~/.ssh/known_hosts
Checkouts  $HOME/builds/<short token>/<concurrent id>/<project>
Caches     /srv/cache
Agent      $HOME/.berth
`
	withPods := file + "[[runners]]\nurl = 'https://gitlab.example.com'\ntoken = 'glrt-other'\nexecutor = 'kubernetes'\nkubernetes.image = 'alpine'\n"
	for _, got := range []string{explain(file, ""), explain(withPods, "lab")} {
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
	if got := explain(withPods, ""); !strings.Contains(got, "kind: Pod") {
		t.Errorf("with no name, it showed:\n%s", got)
	}
}
