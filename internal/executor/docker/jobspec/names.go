package jobspec

import (
	"fmt"
	"strings"

	"github.com/berth-ci/berth/internal/job"
)

const keyPrefix = "berth-ci.github.io/"

// Labels. Later releases find running jobs by these, by the names below, and by RecordFile.
const (
	OwnerLabel = keyPrefix + "runner"
	JobLabel   = keyPrefix + "job"
	RoleLabel  = keyPrefix + "role"
	SeatLabel  = keyPrefix + "seat"
	// ManagerLabel names the manager that made a beacon or a network.
	ManagerLabel = keyPrefix + "manager"
	// ServiceLabel is the name by which the job knows a service, and ImageLabel its image as the job wrote it.
	ServiceLabel = keyPrefix + "service"
	ImageLabel   = keyPrefix + "image"
	// NetworkModeLabel is the network mode that the helper was made with, and that the job's other containers get.
	NetworkModeLabel = keyPrefix + "network-mode"
	// ReusedLabel marks the volumes that outlive jobs.
	ReusedLabel = keyPrefix + "reused"
)

// The values of RoleLabel.
const (
	BuildRole   = "build"
	HelperRole  = "helper"
	ServiceRole = "service"
	BeaconRole  = "beacon"
)

// RecordFile is in the helper container.
const RecordFile = "/berth-plan/record"

// Names are those of one job's objects.
type Names struct {
	Owner job.Owner
	JobID int64
}

// NetworkName is that of the job's own network, and begins those of its containers.
func (n Names) NetworkName() string { return fmt.Sprintf("berth-%s-%d", n.Owner, n.JobID) }

// BuildName is that of the build container.
func (n Names) BuildName() string { return n.NetworkName() + "-build" }

// HelperName says which manager looks after the job. Labels cannot change, and of two renames only one succeeds.
func (n Names) HelperName(manager string) string { return n.NetworkName() + "-helper-" + manager }

// ManagerOf reads a helper's name.
func ManagerOf(helperName string) string {
	_, manager, _ := strings.Cut(helperName, "-helper-")
	return manager
}
