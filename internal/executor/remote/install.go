package remote

import (
	"context"
	"fmt"
	"strings"

	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/sshlink"
	"github.com/berth-ci/berth/internal/version"
)

// Facts are a machine's platform, in Go's names, and the user's home folder there.
type Facts struct{ System, Architecture, Home string }

// AskFacts asks the machine for its facts.
func AskFacts(ctx context.Context, link *sshlink.Link) (Facts, error) {
	output, err := link.Run(ctx, `echo "$(uname -s) $(uname -m) $HOME"`, nil)
	if err != nil {
		return Facts{}, err
	}
	fields := strings.SplitN(output, " ", 3)
	if len(fields) != 3 {
		return Facts{}, fmt.Errorf("it answers uname with %.100q", output)
	}
	return Facts{
		System:       strings.ToLower(fields[0]),
		Architecture: version.ArchitectureOf(fields[1]),
		Home:         fields[2],
	}, nil
}

// install copies the agent's program to the machine unless it is there, and returns its path there.
// The path has a hash of the content, so that managers of two releases do not disturb each other.
func install(ctx context.Context, link *sshlink.Link, program string) (string, error) {
	file, err := executor.OpenAgent(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	agent := fmt.Sprintf("%s/%x/berth-agent", BerthDir, file.Checksum[:8])
	output, err := link.Run(ctx, `[ ! -x `+agent+` ] || echo there`, nil)
	if err != nil || output == "there" {
		return agent, err
	}
	// A connection that drops looks like the end of the file, so the size is checked.
	hasAllBytes := fmt.Sprintf(`[ $(wc -c <"$part") -eq %d ]`, file.Size())
	_, err = link.Run(ctx, sshlink.OneLine(
		`umask 077`,
		`part=`+agent+`.$$`,
		`trap 'rm -f "$part"' EXIT`,
		`mkdir -p "${part%/*}" && cat >"$part" && `+hasAllBytes+` && chmod +x "$part" && mv "$part" `+agent,
	), file)
	return agent, err
}
