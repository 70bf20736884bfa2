package config

import (
	"cmp"
	"net"
	"strconv"
	"strings"
)

// SSH is [runners.ssh].
type SSH struct {
	// Host is the name or address of the machine that runs the jobs. Default: localhost.
	Host string `toml:"host"`
	// Port is its SSH port, written as a string. Default: "22".
	Port string `toml:"port"`
	// User is the account that jobs run as. Default: root.
	User string `toml:"user"`
	// Password is that account's. Default: none.
	Password string `toml:"password"`
	// IdentityFile is a private key without a passphrase. Default: none.
	IdentityFile string `toml:"identity_file"`
	// DisableStrictHostKeyChecking accepts any host key. Default false.
	DisableStrictHostKeyChecking bool `toml:"disable_strict_host_key_checking"`
	// KnownHostsFile must list the host's key, or the authority that has signed it. Default: `~/.ssh/known_hosts` of the manager's user.
	KnownHostsFile string `toml:"known_hosts_file"`
}

// Hostname returns the host's name, or its address without brackets.
func (s SSH) Hostname() string { return cmp.Or(strings.Trim(s.Host, "[]"), "localhost") }

// Address returns "host:port".
func (s SSH) Address() string { return net.JoinHostPort(s.Hostname(), cmp.Or(s.Port, "22")) }

// Username returns the account that jobs run as.
func (s SSH) Username() string { return cmp.Or(s.User, "root") }

// String returns "user@host:port", and never the password.
func (s SSH) String() string { return s.Username() + "@" + s.Address() }

func (s SSH) isEmpty() bool { return s == SSH{} }

// checkSSH validates [runners.ssh]. A host with a user or a port in it is not quoted, since it may hold a password too.
func (l *loader) checkSSH(r *Runner, want completeness) {
	s := &r.SSH
	if want == complete && s.isEmpty() && !l.isSet(&s.Host) {
		l.refuseEntry(&r.Executor, "there is no [runners.ssh] that says where to log in, so Berth takes no jobs for this entry; set its host, user and identity_file")
	}
	hasPort := strings.Count(s.Host, ":") == 1 || strings.Contains(s.Host, "]:")
	if hasPort || strings.ContainsAny(s.Host, "@/ \t\r\n") {
		l.fail(&s.Host, CodeInvalidValue, "must be only a name or an address; the user and the port have keys of their own")
	}
	if port, err := strconv.ParseUint(s.Port, 10, 16); s.Port != "" && (err != nil || port == 0) {
		l.fail(&s.Port, CodeInvalidValue, `must be from "1" to "65535"`)
	}
}
