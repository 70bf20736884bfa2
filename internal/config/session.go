package config

import (
	"cmp"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"time"
)

// SessionServer is [session_server].
type SessionServer struct {
	// ListenAddress is where the manager serves web terminals, as "host:port". Default: nowhere, so jobs have none.
	ListenAddress string `toml:"listen_address"`
	// AdvertiseAddress is where GitLab reaches this manager and no other, as "host:port". It can hold variables, as in "[${POD_IP}]:8093".
	// Default: `listen_address`.
	AdvertiseAddress string `toml:"advertise_address"`
	// SessionTimeout is the seconds for which an open terminal keeps a job running after its last stage. Default 1800.
	SessionTimeout int `toml:"session_timeout"`
}

const defaultSessionTimeout = 1800

// IsOn reports whether jobs are to have web terminals.
func (s SessionServer) IsOn() bool { return s.ListenAddress != "" }

// Timeout returns session_timeout.
func (s SessionServer) Timeout() time.Duration {
	const longest = 365 * 24 * 60 * 60 // more than any job's own timeout, and no overflow
	return time.Duration(min(s.SessionTimeout, longest)) * time.Second
}

// CanHaveTerminal reports whether the entry's jobs can have a web terminal. A job may move to any of its cells, so all of them must.
func (r *Runner) CanHaveTerminal() bool {
	return !slices.ContainsFunc(r.ResolvedCells(), func(cell *Runner) bool { return cell.CanRun() && !cell.traits().hasTerminal })
}

func (c *Config) fillSessionDefaults() {
	if c.SessionServer.SessionTimeout <= 0 {
		c.SessionServer.SessionTimeout = defaultSessionTimeout
	}
	for i := range c.Runners {
		r := &c.Runners[i]
		wanted := c.SessionServer.IsOn() && r.CanHaveTerminal()
		for _, cell := range r.ResolvedCells() {
			cell.Kubernetes.WebTerminal = wanted
		}
	}
}

// checkSessionServer only warns, and turns off a server that cannot work, since a terminal is no reason to take no jobs.
func (l *loader) checkSessionServer(c *Config) {
	s := &c.SessionServer
	if !s.IsOn() {
		if s.AdvertiseAddress != "" {
			l.warn(&s.AdvertiseAddress, CodeNoEffect, "has no effect without listen_address")
		}
		return
	}
	if !l.checkSessionAddresses(s) {
		s.ListenAddress = ""
		return
	}
	for i := range c.Runners {
		if r := &c.Runners[i]; !r.CanHaveTerminal() {
			l.report(l.locations[&r.Executor], SeverityInfo, CodeUnsupported,
				`this entry's jobs have no web terminal, which needs "kubernetes", "docker" or "shell" in every cell`)
		}
	}
}

var hostNameCharacters = regexp.MustCompile(`^[\w.-]+$`)

func isHostName(text string) bool {
	const maxLength = 253
	return len(text) <= maxLength && hostNameCharacters.MatchString(text)
}

// checkSessionAddresses fills in the variables of advertise_address, and reports whether the addresses can work.
func (l *loader) checkSessionAddresses(s *SessionServer) bool {
	const consequence = "so jobs have no web terminal"
	if !isHostPort(s.ListenAddress) {
		l.warn(&s.ListenAddress, CodeInvalidValue, `is not "host:port", such as "[::]:8093", %s`, consequence)
		return false
	}
	var unset string
	s.AdvertiseAddress = os.Expand(s.AdvertiseAddress, func(name string) string {
		value := l.getenv(name)
		if value == "" {
			unset = name
		}
		return value
	})
	if unset != "" {
		l.warn(&s.AdvertiseAddress, CodeMissing, "the variable %.40s is not set here; a manager without it gives jobs no web terminal", unset)
		return l.options.Purpose != ForRun
	}
	host, port, _ := net.SplitHostPort(cmp.Or(s.AdvertiseAddress, s.ListenAddress))
	ip, err := netip.ParseAddr(host)
	isOneHost := err == nil && !ip.IsUnspecified() || err != nil && isHostName(host)
	switch {
	case s.AdvertiseAddress == "" && !isOneHost:
		l.warn(&s.ListenAddress, CodeMissing, "names no host that GitLab could reach, %s; add advertise_address", consequence)
		return false
	case s.AdvertiseAddress == "":
		return true
	case !isOneHost || !isHostPort(s.AdvertiseAddress):
		l.warn(&s.AdvertiseAddress, CodeInvalidValue, `is not this manager's "host:port", such as "runner-1.example.com:8093", %s`, consequence)
		return false
	}
	s.AdvertiseAddress = net.JoinHostPort(host, port) // only an IPv6 address keeps its brackets
	return true
}
