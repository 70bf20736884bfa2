package job

import (
	"fmt"
	"slices"
)

// The agent's role "debug" becomes a shell in the job's folder, with the job's variables, or else the command that it is given.
// Its arguments hold no secret, and later releases call the agents of earlier ones with them.

// DebugArgs returns the command line of that role in a job's build container.
func DebugArgs(command ...string) []string {
	return slices.Concat([]string{SharedAgent, "debug", "--"}, command)
}

// DebugArgsOnHost returns it for the job with that NameOnHost. The program is berth or berth-agent, and must run as the job's account.
func DebugArgsOnHost(name string, command ...string) []string {
	return slices.Concat([]string{"berth", "agent", "debug", "--job", name, "--"}, command)
}

// NameOnHost tells the job from those of other GitLab instances that run on the same host. It begins with the id and a hyphen.
func (r Record) NameOnHost() string { return fmt.Sprintf("%d-%s", r.ID, NewOwner(r.URL, 0)) }
