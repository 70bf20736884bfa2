// Package azuretest is a fake of Azure Resource Manager with one uniform scale set.
//
// Its paths, versions, bodies and statuses are those of Azure's REST specification: Compute 2024-07-01, and Network 2018-10-01.
// Its limits on requests are those that Microsoft documents. It starts no goroutine, so it also runs on a fake clock.
package azuretest

import (
	"crypto/rand"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-ci/berth/internal/config"
)

// Path is the scale set's.
const Path = "/subscriptions/sub/resourceGroups/CI/providers/Microsoft.Compute/virtualMachineScaleSets/ci"

// Settings names the scale set at an endpoint.
func Settings(endpoint string) config.PluginConfig {
	return config.PluginConfig{Name: "ci", SubscriptionID: "sub", ResourceGroupName: "CI", Endpoint: endpoint}
}

// Machine is a virtual machine of the scale set.
type Machine struct {
	// Number is its instance id. The lowest free one is used, so numbers come back as they may on Azure.
	Number int
	VMID   string
	// Provisioning is as in "Succeeded", and Power as in "running". Failure is the code of a failed one.
	Provisioning, Power, Failure string
	PrivateIP, PublicIP          string
}

// Name is the machine's name in Azure.
func (m *Machine) Name() string { return "ci_" + strconv.Itoa(m.Number) }

// PoolID is the id that the provider gives the machine.
func (m *Machine) PoolID() string { return m.Name() + "/" + m.VMID }

// ScaleSet is the fake, and an http.Handler. Once it serves requests, use its fields and machines only inside With.
type ScaleSet struct {
	// Properties is the JSON of the model's properties.
	Properties string
	// OperationTime is how long a creation or a deletion takes.
	OperationTime time.Duration
	PageSize      int
	// Quota is the most machines. An update beyond it is refused at once.
	Quota int
	// CreateFailure and DeleteFailure are codes with which operations fail late.
	CreateFailure, DeleteFailure string
	HasPublicIPs                 bool
	// OnCreate and OnStop are called under the lock, when a machine is added and when it stops running. They may be nil.
	OnCreate, OnStop func(*Machine)

	Machines []*Machine
	// Requests counts the requests by their kind, and Throttled those that got a 429.
	Requests  map[Kind]int
	Throttled int
	// ScaledIn counts the machines that were deleted because an update lowered the capacity.
	ScaledIn int

	mu sync.Mutex
	// revision is the ETag.
	revision     int
	operations   []*operation
	limits       map[Kind]*rate.Limiter
	interceptors map[Kind][]Interceptor
}

// operation is a change that is under way or done.
type operation struct {
	kind Kind
	due  time.Time
	// finish makes the change, and returns the code of its failure or "". It is nil once it has been called.
	finish          func() string
	status, failure string
}

// New returns an empty scale set with the settings that Berth's docs ask for.
func New() *ScaleSet {
	return &ScaleSet{
		Properties: `{"orchestrationMode": "Uniform", "overprovision": false, "upgradePolicy": {"mode": "Manual"}}`,
		PageSize:   2,
		Quota:      1000,
		Requests:   map[Kind]int{},
		limits: map[Kind]*rate.Limiter{
			Update: rate.NewLimiter(rate.Every(time.Minute/4), 12),
			Get:    rate.NewLimiter(rate.Every(time.Minute/12), 36),
		},
		interceptors: map[Kind][]Interceptor{},
	}
}

// With reads or changes the scale set under its lock, once the operations that are due have finished.
func (s *ScaleSet) With(access func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, each := range s.operations {
		if each.finish == nil || time.Now().Before(each.due) {
			continue
		}
		failure := each.finish()
		each.finish = nil
		switch {
		case each.status != "InProgress":
		case failure != "":
			each.status, each.failure = "Failed", failure
		default:
			each.status = "Succeeded"
		}
	}
	access()
}

// Capacity returns sku.capacity. Call it inside With.
func (s *ScaleSet) Capacity() int { return len(s.counted()) }

// counted returns the machines that count towards the capacity.
func (s *ScaleSet) counted() []*Machine {
	return slices.DeleteFunc(slices.Clone(s.Machines), func(m *Machine) bool { return m.Provisioning == "Deleting" })
}

// Add adds a running machine, as another client would. Call it inside With.
func (s *ScaleSet) Add() *Machine {
	m := &Machine{VMID: rand.Text(), Provisioning: "Succeeded", Power: "running"}
	for s.find(strconv.Itoa(m.Number)) != nil {
		m.Number++
	}
	m.PrivateIP = "127.0.0." + strconv.Itoa(m.Number+1)
	if s.HasPublicIPs {
		m.PublicIP = "127.0.1." + strconv.Itoa(m.Number+1)
	}
	s.Machines = append(s.Machines, m)
	s.revision++
	if s.OnCreate != nil {
		s.OnCreate(m)
	}
	return m
}

// Remove is a spot eviction with the policy Delete. Call it inside With.
func (s *ScaleSet) Remove(m *Machine) {
	s.stop(m, "stopped")
	s.Machines = slices.DeleteFunc(s.Machines, func(each *Machine) bool { return each == m })
	s.revision++
}

// Deallocate is a spot eviction with the policy Deallocate. Call it inside With.
func (s *ScaleSet) Deallocate(m *Machine) { s.stop(m, "deallocated") }

func (s *ScaleSet) stop(m *Machine, power string) {
	if m.Power == "running" && s.OnStop != nil {
		s.OnStop(m)
	}
	m.Power = power
}

func (s *ScaleSet) find(instanceID string) *Machine {
	for _, m := range s.Machines {
		if strconv.Itoa(m.Number) == instanceID {
			return m
		}
	}
	return nil
}

// begin starts an operation, and returns its number. It preempts the updates that are under way, whose machines still come.
func (s *ScaleSet) begin(kind Kind, finish func() string) int {
	for _, earlier := range s.operations {
		if earlier.kind == Update && earlier.status == "InProgress" {
			earlier.status, earlier.failure = "Canceled", "OperationPreempted"
		}
	}
	s.revision++
	s.operations = append(s.operations, &operation{kind: kind, due: time.Now().Add(s.OperationTime), finish: finish, status: "InProgress"})
	return len(s.operations) - 1
}

// resize sets the capacity. To lower it, it deletes the newest machines.
func (s *ScaleSet) resize(capacity int) int {
	for s.Capacity() > capacity {
		s.Remove(s.counted()[s.Capacity()-1])
		s.ScaledIn++
	}
	var added []*Machine
	for s.Capacity() < capacity {
		m := s.Add()
		m.Provisioning, m.Power = "Creating", ""
		added = append(added, m)
	}
	failure := s.CreateFailure
	return s.begin(Update, func() string {
		for _, m := range added {
			switch {
			case m.Provisioning != "Creating":
			case failure != "":
				m.Provisioning, m.Failure = "Failed", failure
			default:
				m.Provisioning, m.Power = "Succeeded", "running"
			}
		}
		return failure
	})
}

func (s *ScaleSet) delete(machines []*Machine) int {
	for _, m := range machines {
		m.Provisioning, m.Failure = "Deleting", ""
	}
	failure := s.DeleteFailure
	return s.begin(Delete, func() string {
		for _, m := range machines {
			if failure == "" {
				s.Remove(m)
			} else {
				m.Provisioning, m.Failure = "Failed", failure
			}
		}
		return failure
	})
}
