package jobspec

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

const keyPrefix = "berth-ci.github.io/"

// Labels. Later releases find running jobs by these, by the names below, and by RecordFile.
const (
	OwnerLabel         = keyPrefix + "runner"
	JobLabel           = keyPrefix + "job"
	RoleLabel          = keyPrefix + "role"
	ConcurrentIDsLabel = keyPrefix + "seat"
	// ManagerLabel names the manager that created a heartbeat container or a network.
	ManagerLabel = keyPrefix + "manager"
	// ServiceLabel is the name by which the job knows a service, and ImageLabel its image as the job wrote it.
	ServiceLabel = keyPrefix + "service"
	ImageLabel   = keyPrefix + "image"
	// NetworkModeLabel is the network mode that the helper was made with, and that the job's other containers get.
	NetworkModeLabel = keyPrefix + "network-mode"
	// PlanDigestLabel is the SHA-256 of the plan that the helper was given.
	PlanDigestLabel = keyPrefix + "plan-digest"
	// ReusedLabel marks the volumes that outlive jobs.
	ReusedLabel = keyPrefix + "reused"
)

// The values of RoleLabel.
const (
	BuildRole   = "build"
	HelperRole  = "helper"
	ServiceRole = "service"
	// StepRunnerRole is for a container that exists only while that program is copied out of it.
	StepRunnerRole = "step-runner"
	// HeartbeatRole is also the agent's command in that container.
	HeartbeatRole = "beacon"
)

// RecordFile is in the helper container.
const RecordFile = "/berth-plan/record"

// Names are those of one job's objects.
type Names struct {
	Owner job.Owner
	JobID int64
}

// NetworkName returns the name of the job's own network, which also begins the names of its containers.
func (n Names) NetworkName() string { return fmt.Sprintf("berth-%s-%d", n.Owner, n.JobID) }

// BuildName returns the name of the build container.
func (n Names) BuildName() string { return n.NetworkName() + "-build" }

// HelperName returns the name of the helper while that manager has the job.
// The manager is in the name because labels cannot change, and of two renames only one succeeds.
func (n Names) HelperName(manager string) string { return n.NetworkName() + "-helper-" + manager }

// keptPrefix and a Unix time stand in place of the manager, in the helper's name of a failed job that stays for debugging.
// To a release that keeps no jobs, that is a manager which has gone.
const keptPrefix = "kept-until-"

// KeptHelperName returns the name of the helper of a job that is kept until that time.
func (n Names) KeptHelperName(until time.Time) string {
	return n.HelperName(keptPrefix + strconv.FormatInt(until.Unix(), 10))
}

// KeptUntil returns the time in a KeptHelperName, or the zero time for any other name.
func KeptUntil(helperName string) time.Time {
	number, isKept := strings.CutPrefix(ManagerOf(helperName), keptPrefix)
	seconds, err := strconv.ParseInt(number, 10, 64)
	if !isKept || err != nil {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

// ManagerOf returns the manager in a helper's name.
func ManagerOf(helperName string) string {
	_, manager, _ := strings.Cut(helperName, "-helper-")
	return manager
}
