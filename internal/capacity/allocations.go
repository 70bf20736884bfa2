package capacity

type allocationState int

const (
	// granted means that the room is held for a job request, or for a job whose pod does not exist yet.
	granted allocationState = iota
	// waiting means that a job needs the room, and does not have it.
	waiting
	// created means that the pod exists. The allocation counts until the view shows that pod.
	created
	stateCount
)

// Allocation is room for one job.
type Allocation struct {
	size  Size
	state allocationState
	// arrival orders an allocator's allocations.
	arrival uint64
	// version is the resource version of the pod, once that is created.
	version uint64
	// needsWarmRoom means that it was granted only because warm pods count as room.
	needsWarmRoom bool
}

// allocations holds an entry's allocations by their state, with a sum for each state.
// Where no quota applies there can be thousands, so none of its methods goes through them.
type allocations struct {
	inState  [stateCount]map[*Allocation]bool
	load     [stateCount]Load
	arrivals uint64
}

func (all *allocations) has(allocation *Allocation) bool {
	return all.inState[allocation.state][allocation]
}

func (all *allocations) count(state allocationState) int { return len(all.inState[state]) }

// enqueue adds an allocation as the last of those that wait.
func (all *allocations) enqueue(allocation *Allocation) {
	all.arrivals++
	allocation.arrival = all.arrivals
	allocation.state = waiting
	all.insert(allocation)
}

func (all *allocations) insert(allocation *Allocation) {
	state := allocation.state
	if all.inState[state] == nil {
		all.inState[state] = map[*Allocation]bool{}
	}
	all.inState[state][allocation] = true
	all.load[state] = all.load[state].Plus(allocation.size)
}

// drop removes an allocation, and reports whether it was there.
func (all *allocations) drop(allocation *Allocation) bool {
	if !all.has(allocation) {
		return false
	}
	state := allocation.state
	delete(all.inState[state], allocation)
	all.load[state] = all.load[state].Minus(allocation.size)
	return true
}

// set changes an allocation's state and size. One that was dropped stays so.
func (all *allocations) set(allocation *Allocation, state allocationState, size Size) {
	wasThere := all.drop(allocation)
	allocation.state = state
	allocation.size = size
	if wasThere {
		all.insert(allocation)
	}
}
