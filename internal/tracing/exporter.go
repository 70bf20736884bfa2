// Package tracing sends each ended job to an OTLP receiver as a trace, as the standard OTEL_* variables say.
//
// All of a job's spans are made at its end, from its timeline. So a running job holds none, and one that is adopted still has a trace.
package tracing

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/berth-ci/berth/internal/logonce"
	"github.com/berth-ci/berth/internal/status"
	"github.com/berth-ci/berth/internal/version"
)

const (
	// flushTimeout is how long a manager's exit waits for the last traces.
	flushTimeout = 5 * time.Second
	// errorReminder is how often a receiver that stays away is logged.
	errorReminder = 10 * time.Minute
)

// Exporter sends traces in the background, and drops them rather than make a job wait. A nil Exporter sends nothing.
type Exporter struct {
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
	log      *slog.Logger

	mu      sync.Mutex
	problem logonce.Problem
}

// Start returns the exporter that the process's variables ask for, or nil. Bad ones are logged, since they must not stop a fleet.
// It takes the receiver's credentials out of the environment, which shell jobs inherit.
func Start(ctx context.Context, systemID string, log *slog.Logger) *Exporter {
	env := environment(os.Getenv)
	if !env.wantsTraces() {
		return nil
	}
	s, err := readSettings(env)
	for _, name := range headerVariables {
		_ = os.Unsetenv(name) // fails only on Windows
	}
	if err != nil {
		log.Error("No traces are sent", "error", err)
		return nil
	}
	e := &Exporter{log: log, problem: logonce.Problem{Reminder: errorReminder}}
	otel.SetLogger(logr.FromSlogHandler(log.With("library", "opentelemetry").Handler()))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(e.logExportError))
	// The provider is not made the global one, which would trace each of the Docker client's requests too.
	e.provider = sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(otlptrace.NewUnstarted(newClient(s))),
		sdktrace.WithResource(newResource(ctx, systemID, log)),
	)
	e.tracer = e.provider.Tracer("github.com/berth-ci/berth")
	log.Info("Sending traces")
	return e
}

// newResource describes the manager. OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES win over Berth's own values.
func newResource(ctx context.Context, systemID string, log *slog.Logger) *resource.Resource {
	described, err := resource.New(ctx,
		resource.WithAttributes(
			attribute.String("service.name", "berth"),
			attribute.String("service.version", version.Release),
			attribute.String("service.instance.id", systemID),
		),
		resource.WithHost(),
		resource.WithFromEnv(),
	)
	if err != nil {
		log.Warn("Traces lack some of the manager's attributes", "error", err)
	}
	return described
}

func (e *Exporter) logExportError(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.problem.Occurred("") {
		e.log.Warn("Traces could not be sent", "error", err)
	}
}

// Export queues the trace of a job that has ended.
func (e *Exporter) Export(ended status.JobDetail) {
	if e != nil {
		e.record(context.Background(), jobSpan(ended))
	}
}

func (e *Exporter) record(parent context.Context, s span) {
	ctx, recorded := e.tracer.Start(parent, s.name, trace.WithTimestamp(s.start), trace.WithAttributes(s.attributes...))
	if s.failure != "" {
		recorded.SetStatus(codes.Error, string(s.failure))
		recorded.SetAttributes(attribute.String("error.type", string(s.failure)))
	}
	for _, child := range s.children {
		e.record(ctx, child)
	}
	recorded.End(trace.WithTimestamp(s.end))
}

// Close sends the traces that are still queued.
func (e *Exporter) Close() {
	if e == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := e.provider.Shutdown(ctx); err != nil {
		e.logExportError(err)
	}
}
