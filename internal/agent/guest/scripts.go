package guest

import (
	"encoding/json"
	"fmt"
	"path"
	"strings"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/version"
)

// CopyPath returns where the guest keeps an agent that it was sent. The builds folder is all that a driver must keep between stages.
func CopyPath(plan *job.Plan) string { return plan.TempDir + "@agent" }

// Scripts writes the POSIX commands of one stage.
type Scripts struct {
	Marker Marker
	// Copy is the job's CopyPath.
	Copy string
	// HostAgent is the path of the host's own agent, which a guest on the same disk can run.
	HostAgent string
	// Unheard means that no reply has come so far, so the driver may be keeping its scripts' output.
	Unheard bool
}

// findAgent sets $berth_agent to the first program whose version begins with the given text.
const findAgent = `berth_agent=
for berth_candidate in %s %s berth-agent berth; do
	case $("$berth_candidate" agent --version 2>/dev/null </dev/null) in
	%s*)
		berth_agent=$berth_candidate
		break
		;;
	esac
done
`

// find returns the commands that look for an agent, and reply if there is none.
func (s Scripts) find() string {
	// The Go version and the platform follow, and the guest's may differ from the host's.
	sameSource, _, _ := strings.Cut("berth-agent "+version.String(), ";")
	return fmt.Sprintf(findAgent, script.Quote(s.Copy), script.Quote(s.HostAgent), script.Quote(sameSource+";")) +
		`[ -n "$berth_agent" ] || ` + s.reply(wordNoAgent, `"$(uname -sm)"`)
}

// reply returns the command that prints a reply. The marker is in two parts, so that a driver may trace or print the script.
func (s Scripts) reply(word, shellText string) string {
	return fmt.Sprintf("printf '%%s%%s %%s\\n' %s %s %s\n", s.Marker[:1], string(s.Marker[1:])+word, shellText)
}

// Probe returns the commands of prepare_script, which ask what the guest needs. They say that it runs via that host, unless that is empty.
func (s Scripts) Probe(via string) string {
	if via != "" {
		via = " via " + via
	}
	return `printf 'Running on %s%s...\n' "$(uname -n)" ` + script.Quote(via) + "\n" +
		s.reply(wordDir, `"$PWD"`) +
		s.find()
}

// install unpacks an agent. A failure leaves none, and the reply then says so.
const install = `mkdir -p %[1]s && rm -f %[2]s && printf '%%s\n' '%[3]s' | base64 -d | gzip -d >%[2]s && chmod 755 %[2]s
`

// runAgent gives the agent its request. The trap makes the shell wait for an agent that is being stopped.
const runAgent = `trap 'exit 1' TERM
[ -z "$berth_agent" ] || printf '%%s\n' %s | "$berth_agent" agent stage
`

// Stage returns the commands that run a stage in the guest's agent. They first install a PackedAgent, unless that is empty.
// Where there is no agent they only reply, since a driver may take a failure as its cue to remove the environment.
// They fail if that reply may be lost, or the stage would pass for done.
func (s Scripts) Stage(request Request, agent PackedAgent) string {
	var text strings.Builder
	text.WriteString("set +x\n") // a trace would fill the log
	if agent != "" {
		fmt.Fprintf(&text, install, script.Quote(path.Dir(s.Copy)), script.Quote(s.Copy), agent)
	}
	text.WriteString(s.find())
	if s.Unheard {
		advice := script.Quote("Install berth-agent " + version.Release + " on the PATH of the driver's environment")
		fmt.Fprintf(&text, `[ -n "$berth_agent" ] || { echo %s >&2; exit 1; }`+"\n", advice)
	}
	encoded, _ := json.Marshal(request)
	fmt.Fprintf(&text, runAgent, script.Quote(string(encoded)))
	return text.String()
}
