package job

import (
	"strconv"
	"strings"
	"time"
)

// Where an executor puts things for an agent that runs in containers.
const (
	// AgentProgram is the agent in agent_image.
	AgentProgram = "/usr/bin/berth-agent"

	// SharedDir is a volume of the helper and the build container alone.
	SharedDir = "/berth"
	// SharedAgent is the helper's copy of itself, which is whole once ConnectInfoFile exists.
	SharedAgent = SharedDir + "/agent"
	// ConnectInfoFile tells the build container how to reach the helper. The build container removes it.
	ConnectInfoFile = SharedDir + "/invitation"
	// InstalledFile appears after ConnectInfoFile, and unlike it stays.
	InstalledFile = SharedDir + "/installed"

	// PlanFile is the encoded Plan, for the helper alone.
	PlanFile = "/berth-plan/plan"
	// OutcomeFile receives the encoded Outcome.
	OutcomeFile = "/dev/termination-log"

	// StartedDir gains an entry for each container as it starts: HelperMarker, and each ServiceMarker.
	StartedDir   = "/berth-started"
	HelperMarker = "helper"
	// NoticeFile holds what the manager has to say about the job's services while the agent writes the log.
	NoticeFile = "/berth-notice/notice"
	// DelayFile holds the log line that says what keeps the job's other containers from starting.
	DelayFile = "/berth-notice/delay"
	// EndedServicesFile holds the encoded EndedServices.
	EndedServicesFile = "/berth-notice/ended-services"
	// ServiceLogsFile holds the services' last lines, for a job that asked to see them.
	ServiceLogsFile = "/berth-notice/service-logs"
)

// NodeVariable gives the helper of a pod its node's name.
const NodeVariable = "BERTH_NODE_NAME"

// Where these are on Docker. They are in the shared volume, since a sandbox may hide what changes in a container's own files.
const (
	DockerOutcomeFile       = SharedDir + "/outcome"
	DockerNoticeFile        = SharedDir + "/notice"
	DockerEndedServicesFile = SharedDir + "/ended-services"
	DockerServiceLogsFile   = SharedDir + "/service-logs"
	// LaunchFile holds the encoded Launch, from before the build container starts.
	LaunchFile = SharedDir + "/launch"
	// BuildEndedFile tells the helper not to wait for the build container any longer.
	BuildEndedFile = SharedDir + "/build-ended"
)

// On Docker, a service that is given a secret starts as ServiceAgent, which becomes the Process in ServiceProcessFile.
const (
	ServiceAgent       = "/berth-service/berth-agent"
	ServiceProcessFile = "/berth-service/process"
)

// AwaitAgent begins the build container's script, which the agent's arguments end. It needs nothing of the job's image
// but a shell. Where `sleep` is missing or takes whole seconds, it does without.
const AwaitAgent = `trap 'exit 0' TERM; until [ -e ` + ConnectInfoFile + ` ]; do sleep 0.01 || sleep 1; done 2>/dev/null; exec ` + SharedAgent

// StartInShellScript is the script of a probe that starts the agent in an entrypoint's shell. It never fails.
const StartInShellScript = `until [ -e ` + InstalledFile + ` ]; do sleep 0.05 || sleep 1; done 2>/dev/null; ` + SharedAgent + ` feed; exit 0`

// HeartbeatTimeout is how long a manager's heartbeat container on Docker outlasts its last heartbeat.
const HeartbeatTimeout = 20 * time.Second

// PlanPart returns the file at that position of a plan that comes in parts. The first is the plan's own file.
func PlanPart(planFile string, position int) string {
	if position == 0 {
		return planFile
	}
	return planFile + "-" + strconv.Itoa(position)
}

// ServiceMarker names the entry in StartedDir of the service at that position.
func ServiceMarker(position int) string { return "service-" + strconv.Itoa(position) }

// ParseServiceMarker returns the position in a name that ends in a ServiceMarker.
func ParseServiceMarker(name string) (position int, found bool) {
	_, number, _ := strings.Cut(name, "service-")
	position, err := strconv.Atoi(number)
	return position, err == nil
}
