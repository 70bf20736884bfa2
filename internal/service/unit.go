package service

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// unitFormat is deploy/berth.service, with what `berth install` chooses left open.
const unitFormat = `[Unit]
Description=Berth
After=network-online.target
Wants=network-online.target

[Service]
%[1]sExecStart=%[2]s
ExecReload=/bin/kill -HUP $MAINPID
EnvironmentFile=-/etc/sysconfig/%[3]s
StateDirectory=%[3]s
Restart=always
RestartSec=5
# Stop only the manager. The default would stop every job with it.
KillMode=process
# A job that runs out of memory must not stop the service.
OOMPolicy=continue
# Longer than a held request, so that none is cut off.
TimeoutStopSec=90

[Install]
WantedBy=%[4]s
`

// unit returns the service's file for systemd.
func (s Service) unit(manager Manager) string {
	words := []string{quote(manager.Program)}
	for _, argument := range manager.arguments() {
		words = append(words, quote(argument))
	}
	userLine := ""
	if manager.InitUser != "" {
		userLine = "User=" + manager.InitUser + "\n"
	}
	target := "multi-user.target"
	if s.PerUser {
		target = "default.target"
	}
	return fmt.Sprintf(unitFormat, userLine, strings.Join(words, " "), s.Name, target)
}

var plainWord = regexp.MustCompile(`^[\w/.-]+$`)

// expansions are systemd's specifiers and variables, and the template that the library reads the unit as.
var expansions = strings.NewReplacer("%", "%%", "$", "$$", "{", `\x7b`)

// quote makes text one word of a command line in a unit. systemd reads Go's escapes.
func quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return expansions.Replace(strconv.Quote(text))
}
