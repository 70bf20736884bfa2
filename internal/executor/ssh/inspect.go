package ssh

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/sshlink"
)

// commandTimeout bounds a login and a few short commands.
const commandTimeout = time.Minute

// Inspect logs in to the host and describes it, with a warning for what would fail its jobs. It changes nothing there.
func Inspect(ctx context.Context, runner *config.Runner, findAgent remote.AgentFinder) (summary string, warnings []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	link, err := newLink(runner.SSH)
	if err != nil {
		return "", nil, err
	}
	defer link.Disconnect()
	facts, err := remote.AskFacts(ctx, link)
	if err != nil {
		return "", nil, err
	}
	if _, err := findAgent(ctx, facts.System, facts.Architecture); err != nil {
		return "", nil, err
	}
	for _, need := range needsOf(runner, facts.Home) {
		output, err := link.Run(ctx, sshlink.OneLine(need.test+` && echo met`, `exit 0`), nil)
		if err != nil {
			return "", nil, err
		}
		if output != "met" {
			warnings = append(warnings, need.otherwise)
		}
	}
	return fmt.Sprintf("%s accepts the login, and is %s/%s", runner.SSH, facts.System, facts.Architecture), warnings, nil
}

// need is something that jobs need of their host.
type need struct {
	// test is a shell command that succeeds if the need is met.
	test      string
	otherwise string
}

func needsOf(runner *config.Runner, home string) []need {
	loginShell := `"$(command -v bash || echo sh)" -l`
	if runner.Shell == "sh" {
		loginShell = "sh -l"
	}
	program := func(name string) need {
		return need{
			test:      loginShell + ` -c 'command -v ` + name + `' >/dev/null 2>&1`,
			otherwise: fmt.Sprintf("%s is not on the PATH of %s, and jobs need it", name, runner.SSH),
		}
	}
	folder := func(path string) need {
		nearest := `dir=` + script.Quote(path) + `; while [ ! -e "$dir" ]; do dir=$(dirname "$dir"); done`
		return need{
			test:      nearest + `; [ -d "$dir" ] && [ -w "$dir" ]`,
			otherwise: fmt.Sprintf("%s cannot write to the folder %s, and jobs need to", runner.SSH, path),
		}
	}
	folders := remote.Folders(runner, home)
	needs := []need{program("git"), folder(home + "/.berth"), folder(folders.BuildsDir)}
	if !runner.Cache.HasBucket() {
		needs = append(needs, folder(folders.CacheDir))
	}
	if runner.Shell == job.PowerShell {
		needs = append(needs, program("pwsh"))
	}
	return needs
}

// RemoveRunner deletes the slot table and records of a runner that will not come again, such as a drill's, and those folders.
// A relative one is in the user's home. The agent's program stays, since other runners share it.
func RemoveRunner(ctx context.Context, settings config.SSH, owner job.Owner, folders ...string) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	link, err := newLink(settings)
	if err != nil {
		return err
	}
	defer link.Disconnect()
	words := []string{stateDir(owner)}
	for _, folder := range folders {
		words = append(words, script.Quote(folder))
	}
	_, err = link.Run(ctx, `cd && rm -rf -- `+strings.Join(words, " "), nil)
	return err
}
