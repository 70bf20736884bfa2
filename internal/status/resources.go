package status

import (
	"fmt"
	"strconv"
	"strings"
)

// Quota is one resource of a ResourceQuota. The amounts are Kubernetes quantities, such as "560Mi".
type Quota struct {
	Name     string `json:"name"`
	Resource string `json:"resource"`
	Hard     string `json:"hard"`
	// Used is by anybody's pods.
	Used string `json:"used"`
	Free string `json:"free"`
	// Reservation must be free before a job is asked for. Usual is what a job takes that overrides nothing.
	Reservation string `json:"reservation"`
	Usual       string `json:"usual"`
	// Headroom is kept free for a rollout of the managers. It is empty if zero.
	Headroom string `json:"headroom,omitempty"`
	// Held is what managers have claimed for their job requests, and Waiting what accepted jobs still need. Each is empty if zero.
	Held    string `json:"held,omitempty"`
	Waiting string `json:"waiting,omitempty"`
}

func (q Quota) String() string {
	text := fmt.Sprintf("quota %s, %s: %s of %s used, %s free; a job request reserves %s", q.Name, q.Resource, q.Used, q.Hard, q.Free, q.Reservation)
	if q.Usual != q.Reservation {
		text += ", though a usual job takes " + q.Usual
	}
	if q.Headroom != "" {
		text += "; " + q.Headroom + " is kept for a rollout of the managers"
	}
	if q.Held != "" {
		text += "; managers hold " + q.Held + " for their requests"
	}
	if q.Waiting != "" {
		text += "; accepted jobs wait for " + q.Waiting
	}
	return text
}

// quotaNotice describes the tightest quota. It is empty if there is none, or if Why already does.
func (c Cell) quotaNotice() string {
	if len(c.Quotas) == 0 || c.Why == c.Quotas[0].String() {
		return ""
	}
	return c.Quotas[0].String()
}

// Size is a pod's requests, or the limits of a Docker job's build container.
type Size struct {
	MilliCPU    int64 `json:"milli_cpu,omitempty"`
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
}

// String returns text such as "0.5 CPU, 96Mi", or "" for a size that is not known.
func (s Size) String() string {
	const mebibyte, gibibyte = 1 << 20, 1 << 30
	var parts []string
	if s.MilliCPU > 0 {
		parts = append(parts, strconv.FormatFloat(float64(s.MilliCPU)/1000, 'f', -1, 64)+" CPU")
	}
	switch {
	case s.MemoryBytes <= 0:
	case s.MemoryBytes%gibibyte == 0:
		parts = append(parts, fmt.Sprintf("%dGi", s.MemoryBytes/gibibyte))
	default:
		parts = append(parts, fmt.Sprintf("%dMi", (s.MemoryBytes+mebibyte-1)/mebibyte))
	}
	return strings.Join(parts, ", ")
}
