package job

import "strconv"

// Where an executor puts things for an agent that runs in containers.
const (
	// AgentProgram is the agent in agent_image.
	AgentProgram = "/usr/bin/berth-agent"

	// SharedDir is a volume of the helper and the build container alone.
	SharedDir = "/berth"
	// SharedAgent is the helper's copy of itself, which is whole once InvitationFile exists.
	SharedAgent    = SharedDir + "/agent"
	InvitationFile = SharedDir + "/invitation"

	// PlanFile is the encoded Plan, for the helper alone.
	PlanFile = "/berth-plan/plan"
	// OutcomeFile receives the encoded Outcome.
	OutcomeFile = "/dev/termination-log"

	// StartedDir gains an entry for each container as it starts: HelperMark, and each ServiceMark.
	StartedDir = "/berth-started"
	HelperMark = "helper"
	// NoticeFile holds what the manager has to say about the job's services while the agent writes the log.
	NoticeFile = "/berth-notice/notice"
)

// ServiceMark names the entry in StartedDir of the service at that position.
func ServiceMark(position int) string { return "service-" + strconv.Itoa(position) }
