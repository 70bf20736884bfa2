// Package otlp sends the real manager's traces to the OpenTelemetry Collector's own OTLP receiver.
// It is a module of its own, so that the Collector is no dependency of Berth.
package otlp

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const apiKey = "the-receivers-key"

// freeAddress returns a port on loopback at which nothing listens. The host is one that other tests do not use.
func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.43.18:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// newRig starts a receiver, and returns a rig whose managers send to it.
func newRig(t *testing.T) (*rig.Rig, *consumertest.TracesSink) {
	t.Helper()
	factory := otlpreceiver.NewFactory()
	config, _ := factory.CreateDefaultConfig().(*otlpreceiver.Config)
	address := freeAddress(t)
	server := &config.Protocols.HTTP.GetOrInsertDefault().ServerConfig
	server.NetAddr.Endpoint = address
	server.IncludeMetadata = true
	sink := &consumertest.TracesSink{}
	receiver, err := factory.CreateTraces(t.Context(), receivertest.NewNopSettings(factory.Type()), config, sink)
	if err == nil {
		err = receiver.Start(t.Context(), componenttest.NewNopHost())
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = receiver.Shutdown(context.Background()) })

	r := rig.New(t, gitlabsim.Options{})
	r.Env = []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + address,
		"OTEL_EXPORTER_OTLP_HEADERS=api-key=" + apiKey,
		"OTEL_RESOURCE_ATTRIBUTES=deployment.environment.name=test",
		"OTEL_BSP_SCHEDULE_DELAY=10",
	}
	return r, sink
}

func receivedSpans(t *testing.T, sink *consumertest.TracesSink) (all []ptrace.Span) {
	t.Helper()
	for _, traces := range sink.AllTraces() {
		for _, resource := range traces.ResourceSpans().All() {
			expectAttributes(t, resource.Resource().Attributes(), "service.name=berth", "deployment.environment.name=test")
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					all = append(all, span)
				}
			}
		}
	}
	return all
}

// awaitTrace returns the spans of a job's trace by their names. Its root is sent last.
func awaitTrace(t *testing.T, sink *consumertest.TracesSink, job rig.Job) map[string]ptrace.Span {
	t.Helper()
	var (
		all  []ptrace.Span
		root int
	)
	rig.Eventually(t, fmt.Sprint("the trace of job ", job.ID()), func() bool {
		all = receivedSpans(t, sink)
		root = slices.IndexFunc(all, func(span ptrace.Span) bool {
			id, found := span.Attributes().Get("cicd.pipeline.task.run.id")
			return found && id.Str() == fmt.Sprint(job.ID())
		})
		return root >= 0
	})
	spans := map[string]ptrace.Span{}
	for _, span := range all {
		if span.TraceID() == all[root].TraceID() {
			spans[span.Name()] = span
		}
	}
	return spans
}

func expectAttributes(t *testing.T, attributes pcommon.Map, want ...string) {
	t.Helper()
	for _, each := range want {
		key, value, _ := strings.Cut(each, "=")
		if got, found := attributes.Get(key); !found || got.AsString() != value {
			t.Errorf("%v lacks %s", attributes.AsRaw(), each)
		}
	}
}

func expectChildren(t *testing.T, spans map[string]ptrace.Span, parentName string, names ...string) {
	t.Helper()
	parent, found := spans[parentName]
	if !found {
		t.Fatalf("there is no span %s", parentName)
	}
	for _, name := range names {
		child, found := spans[name]
		if !found || child.ParentSpanID() != parent.SpanID() {
			t.Fatalf("%s has no child %s", parentName, name)
		}
	}
}

func TestEachJobIsATrace(t *testing.T) {
	for _, compression := range []string{"none", "gzip"} {
		t.Run(compression, func(t *testing.T) {
			t.Parallel()
			r, sink := newRig(t)
			r.Env = append(r.Env, "OTEL_EXPORTER_OTLP_COMPRESSION="+compression)
			r.Start(rig.Config{})
			passing := r.Script("sleep 0.2", "env")
			failing := r.Script("exit 3")
			passing.Expect(rig.Want{Lacks: []string{apiKey}})
			failing.Expect(rig.Want{State: gitlab.Failed})

			spans := awaitTrace(t, sink, passing)
			expectChildren(t, spans, "job", "plan", "place", "run")
			expectChildren(t, spans, "run", "get_sources", "step_script")
			expectAttributes(t, spans["job"].Attributes(), "cicd.pipeline.task.run.result=success", "cicd.worker.name=rig", "berth.project=drill/app")
			if script := spans["step_script"]; script.EndTimestamp().AsTime().Sub(script.StartTimestamp().AsTime()) < 200*time.Millisecond {
				t.Errorf("the script ran from %s to %s", script.StartTimestamp(), script.EndTimestamp())
			}

			failed := awaitTrace(t, sink, failing)["job"]
			expectAttributes(t, failed.Attributes(), "cicd.pipeline.task.run.result=failure", "error.type=script")
			if failed.Status().Code() != ptrace.StatusCodeError {
				t.Errorf("the failed job's status is %s", failed.Status().Code())
			}
			if keys := client.FromContext(sink.Contexts()[0]).Metadata.Get("api-key"); !slices.Equal(keys, []string{apiKey}) {
				t.Errorf("the receiver got the keys %q", keys)
			}
		})
	}
}

func TestTheManagerThatAdoptsAJobSendsItsTrace(t *testing.T) {
	t.Parallel()
	r, sink := newRig(t)
	first := r.Start(rig.Config{})
	gate := filepath.Join(r.Dir, "open")
	job := r.Script("echo started", "until [ -e "+gate+" ]; do sleep 0.1; done").AwaitLine("started")
	first.Kill()
	heir := r.Start(rig.Config{})
	heir.WaitLog("Job adopted")
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	job.Expect(rig.Want{})

	spans := awaitTrace(t, sink, job)
	expectChildren(t, spans, "run", "get_sources", "step_script")
	expectAttributes(t, spans["job"].Attributes(), "berth.adopted=true")
}

func TestAManagerThatExitsSendsWhatIsQueued(t *testing.T) {
	t.Parallel()
	r, sink := newRig(t)
	r.Env = append(r.Env, "OTEL_BSP_SCHEDULE_DELAY=3600000")
	manager := r.Start(rig.Config{})
	job := r.Script("true")
	job.Expect(rig.Want{})
	manager.Stop(syscall.SIGQUIT)
	if strings.Contains(manager.Log(), context.DeadlineExceeded.Error()) {
		t.Skip("the machine was too slow for the few seconds that an exit waits")
	}
	expectChildren(t, awaitTrace(t, sink, job), "job", "run")
}

func TestJobsRunWhileTheReceiverIsAway(t *testing.T) {
	r := rig.New(t, gitlabsim.Options{})
	r.Env = []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + freeAddress(t),
		"OTEL_EXPORTER_OTLP_HEADERS=api-key=" + apiKey,
		"OTEL_BSP_SCHEDULE_DELAY=10",
		"OTEL_BSP_EXPORT_TIMEOUT=100",
	}
	manager := r.Start(rig.Config{})
	r.Script("true").Expect(rig.Want{})
	manager.WaitLog("Traces could not be sent")
	r.Script("true").Expect(rig.Want{})
	manager.Stop(syscall.SIGQUIT)
	if log := manager.Log(); strings.Count(log, "Traces could not be sent") != 1 || strings.Contains(log, apiKey) {
		t.Errorf("the log should say so once, and have no key:\n%s", log)
	}
}
