package job

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"
)

// DescribeServiceExit describes a service that has ended. The cause and the lines may be empty.
func DescribeServiceExit(name, image string, exitCode int, cause, lastLines string) string {
	notice := fmt.Sprintf("The service %s (%s) ended with exit code %d", name, image, exitCode)
	if cause != "" {
		notice += ": " + cause
	}
	if lastLines != "" {
		notice += ". Its last lines:\n" + lastLines
	}
	return notice
}

// HealthPortVariable names the port of a service that the script waits for.
const HealthPortVariable = "HEALTHCHECK_TCP_PORT"

// EndedServices holds the masked DescribeServiceExit of each service that has ended, even with 0, by its position in the plan.
type EndedServices map[int]string

// Encode returns the services as the manager passes them to the agent.
func (e EndedServices) Encode() string {
	encoded, _ := json.Marshal(e)
	return string(encoded)
}

// DecodeEndedServices reads what Encode wrote. It returns none for a file that is empty, or still being written.
func DecodeEndedServices(encoded string) EndedServices {
	var ended EndedServices
	_ = json.Unmarshal([]byte(encoded), &ended)
	return ended
}

// With CI_DEBUG_SERVICES, the manager hands the agent the last ServiceLogLines of each service at every ServiceLogInterval.
const (
	ServiceLogInterval = 2 * time.Second
	ServiceLogLines    = 1000
	// maxServiceLogs leaves room in a pod's 256 KiB of annotations.
	maxServiceLogs = 128 << 10
)

// ServiceLog is a container's last lines, each after its time as Docker and the kubelet write it.
type ServiceLog struct {
	Name  string
	Lines []byte
}

// EncodeServiceLogs returns masked lines of the form "name time text". Each service gets an equal share of maxServiceLogs, for its newest.
func (r Record) EncodeServiceLogs(logs []ServiceLog) string {
	var encoded bytes.Buffer
	for _, log := range logs {
		var lines []byte
		for line := range strings.Lines(strings.ToValidUTF8(r.Mask(string(log.Lines)), "\uFFFD")) {
			lines = fmt.Appendf(lines, "%s %s\n", log.Name, strings.TrimSuffix(line, "\n"))
		}
		if excess := len(lines) - maxServiceLogs/len(logs); excess > 0 {
			_, lines, _ = bytes.Cut(lines[excess-1:], []byte("\n"))
		}
		encoded.Write(lines)
	}
	return encoded.String()
}

// ServiceLogCursor remembers the time of the last line that was shown of each service.
type ServiceLogCursor map[string]time.Time

// Advance returns the lines that are new, as the job's log shows them.
func (c ServiceLogCursor) Advance(encoded string) string {
	var fresh strings.Builder
	newest := ServiceLogCursor{}
	for line := range strings.Lines(encoded) {
		name, rest, _ := strings.Cut(line, " ")
		stamp, text, _ := strings.Cut(rest, " ")
		if written, err := time.Parse(time.RFC3339Nano, stamp); err == nil && written.After(c[name]) {
			fmt.Fprintf(&fresh, "[service:%s] %s", name, text)
			if written.After(newest[name]) {
				newest[name] = written
			}
		}
	}
	maps.Copy(c, newest)
	return fresh.String()
}
