package aws

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

// capacity is a group's size in its own units. A machine is one unit, unless the group has weights or counts vCPUs or memory.
type capacity struct {
	desired, min, max int32
	// weights has each member that counts towards desired, and current is their sum.
	weights map[string]int32
	current int32
	// smallest is the least that a new machine can weigh. Growing by that unit never brings more machines than were asked for.
	smallest int32
}

// capacityOf works out a group's size from its description.
func capacityOf(group *types.AutoScalingGroup) capacity {
	byType, smallest := offeredWeights(group)
	c := capacity{
		desired:  aws.ToInt32(group.DesiredCapacity),
		min:      aws.ToInt32(group.MinSize),
		max:      aws.ToInt32(group.MaxSize),
		weights:  map[string]int32{},
		smallest: smallest,
	}
	for _, member := range group.Instances {
		if isLeaving(member) || strings.HasSuffix(string(member.LifecycleState), "Standby") {
			continue
		}
		weight := cmp.Or(parseWeight(member.WeightedCapacity), byType[aws.ToString(member.InstanceType)], c.smallest)
		c.weights[aws.ToString(member.InstanceId)] = weight
		c.current += weight
	}
	return c
}

// offeredWeights returns the weight of each instance type that the group may launch, and the smallest. Without weights, that is 1.
func offeredWeights(group *types.AutoScalingGroup) (byType map[string]int32, smallest int32) {
	policy := group.MixedInstancesPolicy
	if policy == nil || policy.LaunchTemplate == nil {
		return nil, 1
	}
	byType = map[string]int32{}
	var weights []int32
	for _, override := range policy.LaunchTemplate.Overrides {
		if weight := leastWeight(override, aws.ToString(group.DesiredCapacityType)); weight > 0 {
			byType[aws.ToString(override.InstanceType)] = weight
			weights = append(weights, weight)
		}
	}
	if len(weights) == 0 {
		return nil, 1
	}
	return byType, slices.Min(weights)
}

// leastWeight returns the least that a machine launched by that override weighs, or 0 if the override does not say.
func leastWeight(override types.LaunchTemplateOverrides, unit string) int32 {
	wanted := override.InstanceRequirements
	switch {
	case wanted != nil && unit == "vcpu" && wanted.VCpuCount != nil:
		return aws.ToInt32(wanted.VCpuCount.Min)
	case wanted != nil && unit == "memory-mib" && wanted.MemoryMiB != nil:
		return aws.ToInt32(wanted.MemoryMiB.Min)
	}
	return parseWeight(override.WeightedCapacity)
}

func parseWeight(text *string) int32 {
	weight, _ := strconv.ParseInt(aws.ToString(text), 10, 32) // 0 if there is none
	return int32(weight)
}

// isLeaving reports whether a member is being terminated or detached.
func isLeaving(member types.Instance) bool {
	state := string(member.LifecycleState)
	return strings.HasPrefix(state, "Terminat") || strings.HasPrefix(state, "Detach")
}

// pending returns the most machines that the group can still have to launch.
func (c capacity) pending() int {
	missing := max(c.desired-c.current, 0)
	return int((missing + c.smallest - 1) / c.smallest)
}

// committed returns the units that the group has or is to launch.
// That is above desired where the last machine was larger than the units that were missing.
func (c capacity) committed() int32 { return max(c.desired, c.current) }

// deletion is a plan: the size to set first, and the machines to terminate then.
type deletion struct {
	desired      int32
	terminations []termination
}

type termination struct {
	id        string
	decrement bool
}

// planDeletion returns how to remove those members, so that the group neither replaces them nor terminates any other.
func planDeletion(group *types.AutoScalingGroup, ids []string) deletion {
	size := capacityOf(group)
	plan := deletion{desired: size.desired}
	left := size.committed()
	weighted := false
	restProtected := true
	for _, member := range group.Instances {
		id := aws.ToString(member.InstanceId)
		weight := size.weights[id]
		switch {
		case strings.HasPrefix(string(member.LifecycleState), "Terminat"): // asking twice would shrink the group twice
		case slices.Contains(ids, id):
			left -= weight
			weighted = weighted || weight > 1
			// At its minimum, the group can only replace it.
			plan.terminations = append(plan.terminations, termination{id: id, decrement: weight > 0 && left >= size.min})
		case !aws.ToBool(member.ProtectedFromScaleIn):
			restProtected = false
		}
	}
	if len(plan.terminations) == 0 || (!weighted && size.current <= size.desired) {
		return plan
	}
	if !restProtected { // a size below what the rest weigh would end one of them
		plan.desired = min(size.committed(), size.max)
		return plan
	}
	// Amazon does not document by how much a weighted machine decrements its group, so the size is set outright.
	plan.desired = min(max(left, size.min), size.max)
	for i := range plan.terminations {
		plan.terminations[i].decrement = false
	}
	return plan
}
