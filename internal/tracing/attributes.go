package tracing

import (
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/status"
)

// jobAttributes uses OpenTelemetry's conventions for CI/CD where they have a name. A failure's message is left out, since it can quote the job's output.
func jobAttributes(ended status.JobDetail) []attribute.KeyValue {
	attributes := withoutZeros(
		attribute.String("cicd.pipeline.task.run.id", strconv.FormatInt(ended.ID, 10)),
		attribute.String("cicd.pipeline.task.run.url.full", ended.URL),
		attribute.String("cicd.pipeline.task.run.result", resultOf(ended.Failure)),
		attribute.String("cicd.pipeline.task.name", ended.Name),
		attribute.String("cicd.worker.name", ended.Runner),
		attribute.String("berth.project", ended.Project),
		attribute.String("berth.stage", ended.Stage),
		attribute.Bool("berth.adopted", ended.WasAdopted()),
		attribute.Int64("berth.request.millicpu", ended.Requests.MilliCPU),
		attribute.Int64("berth.request.memory_bytes", ended.Requests.MemoryBytes),
		attribute.Int64("berth.peak.millicpu", ended.Peaks.MilliCPU),
		attribute.Int64("berth.peak.memory_bytes", ended.Peaks.MemoryBytes),
	)
	return append(attributes, placeAttributes(ended.Cell, ended.Node)...)
}

func placeAttributes(cell, node string) []attribute.KeyValue {
	return withoutZeros(attribute.String("berth.cell", cell), attribute.String("berth.node", node))
}

// resultOf returns the conventions' word for how a job has ended. For them, "error" is the CI system's fault and "failure" the job's.
func resultOf(failure *status.JobFailure) string {
	switch {
	case failure == nil:
		return "success"
	case failure.Cause == job.CauseCanceled:
		return "cancellation"
	case failure.Reason == gitlab.ExecutionTimeout:
		return "timeout"
	case failure.System:
		return "error"
	}
	return "failure"
}

// withoutZeros leaves out what is not known.
func withoutZeros(attributes ...attribute.KeyValue) []attribute.KeyValue {
	zeros := []attribute.Value{attribute.StringValue(""), attribute.Int64Value(0), attribute.BoolValue(false)}
	return slices.DeleteFunc(attributes, func(each attribute.KeyValue) bool { return slices.Contains(zeros, each.Value) })
}
