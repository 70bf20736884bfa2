//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
)

var auditLog = filepath.Join(testbedDir, "audit.log")

// auditEvent is the API server's own record of a request.
type auditEvent struct {
	AuditID                  string
	Verb, RequestURI         string
	UserAgent                string
	RequestReceivedTimestamp time.Time
	ObjectRef                struct{ APIGroup, Resource, Subresource, Name string }
	ResponseStatus           struct {
		Code    int
		Message string
	}
}

func (e auditEvent) call() string {
	return e.Verb + " " + strings.TrimSuffix(e.ObjectRef.Resource+"/"+e.ObjectRef.Subresource, "/")
}

func (e auditEvent) isDryRun() bool { return strings.Contains(e.RequestURI, "dryRun") }

func (e auditEvent) isOverQuota() bool {
	return strings.Contains(e.ResponseStatus.Message, "exceeded quota") && !e.isDryRun()
}

func auditSize(t testing.TB) int64 {
	t.Helper()
	info, err := os.Stat(auditLog)
	if os.IsNotExist(err) {
		return 0
	}
	if err != nil {
		t.Fatal(err)
	}
	return info.Size()
}

// requests returns what the managers have asked of the API server since that time.
func (c *cluster) requests(since time.Time) []auditEvent {
	c.T.Helper()
	return c.requestsOf("system:serviceaccount:"+c.namespace+":berth", since)
}

func (c *cluster) requestsOf(username string, since time.Time) []auditEvent {
	c.T.Helper()
	file, err := os.Open(auditLog)
	if os.IsNotExist(err) {
		return nil
	}
	if err != nil {
		c.T.Fatal(err)
	}
	defer file.Close()
	var (
		events []auditEvent
		seen   = map[string]bool{} // a watch is recorded when it begins and when it ends
		user   = []byte(`"username":"` + username + `"`)
	)
	lines := bufio.NewReader(io.NewSectionReader(file, c.auditOffset, 1<<40))
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return events
		}
		var event auditEvent
		if bytes.Contains(line, user) && json.Unmarshal(line, &event) == nil && !seen[event.AuditID] && event.RequestReceivedTimestamp.After(since) {
			seen[event.AuditID] = true
			events = append(events, event)
		}
	}
}

func (c *cluster) counts(since time.Time) map[string]int {
	c.T.Helper()
	counts := map[string]int{}
	for _, event := range c.requests(since) {
		if event.isDryRun() {
			counts["dry run"]++
		} else {
			counts[event.call()]++
		}
	}
	return counts
}

// unlabelled resources are few, and not Berth's.
var unlabelled = []string{"nodes", "resourcequotas"}

// checkCalls ends every test: no release may change what it asks of the API server unnoticed.
func (c *cluster) checkCalls() {
	c.T.Helper()
	for _, event := range c.requests(always) {
		if !slices.ContainsFunc(kubeapi.Calls, func(call kubeapi.Call) bool {
			return call.String() == event.call() && call.Group == event.ObjectRef.APIGroup
		}) {
			c.T.Errorf("a request is not in the table of calls: %s %s", event.Verb, event.RequestURI)
		}
		if (event.Verb == "list" || event.Verb == "watch") && !slices.Contains(unlabelled, event.ObjectRef.Resource) && !strings.Contains(event.RequestURI, "Selector=") {
			c.T.Errorf("a request has no selector: %s %s", event.Verb, event.RequestURI)
		}
	}
}

// always is before every request.
var always time.Time
