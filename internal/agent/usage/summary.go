package usage

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

const mebibyte = 1 << 20

// Summary is the time and resources that a job took.
// It is written in whole numbers and with no percent sign, so that GitLab takes none of it for coverage.
type Summary struct {
	Stages   job.StageTimes
	Usage    Usage
	Requests job.Requests
	// Caches has a phrase for each cache that was looked for or saved.
	Caches []string
}

// Lines returns the summary as lines of the log. It leaves out what was not measured.
func (s Summary) Lines() (lines []string) {
	add := func(name, text string) { lines = append(lines, fmt.Sprintf("%-19s %s", name, text)) }
	for stage, took := range s.Stages.All() {
		add(stage, formatDuration(took))
	}
	u := s.Usage
	if u.PeakMemory > 0 {
		add("memory", "peak "+FormatSize(u.PeakMemory)+formatRequestAndLimit(FormatSize, s.Requests.Memory, u.MemoryLimit))
	}
	if u.CPU > 0 {
		text := formatCores(s.meanCores()) + " on average"
		if u.PeakCores > 0 {
			text += ", peak " + formatCores(max(u.PeakCores, s.meanCores()))
		}
		add("cpu", text+formatRequestAndLimit(formatCores, s.Requests.Cores, u.CPULimit))
	}
	if u.CPULimit > 0 {
		add("throttled", fmt.Sprintf("%.0f percent of the time", 100*u.Throttled))
	}
	for _, cache := range s.Caches {
		add("cache", cache)
	}
	return lines
}

// Peaks returns what the manager is told. The mean stands for the peak of CPU where the scripts were too short to have one.
func (s Summary) Peaks() job.Peaks {
	peaks := job.Peaks{MemoryBytes: s.Usage.PeakMemory, OutOfMemory: s.Usage.Kills > 0}
	if s.Usage.CPU > 0 {
		peaks.MilliCPU = int64(math.Ceil(1000 * max(s.Usage.PeakCores, s.meanCores())))
	}
	return peaks
}

func (s Summary) meanCores() float64 { return s.Usage.CPU.Seconds() / s.Usage.Time.Seconds() }

// formatRequestAndLimit returns a suffix such as " (request 1, limit 2)", or "" if there is neither.
func formatRequestAndLimit[T int64 | float64](format func(T) string, request, limit T) string {
	var parts []string
	if request > 0 {
		parts = append(parts, "request "+format(request))
	}
	if limit > 0 {
		parts = append(parts, "limit "+format(limit))
	}
	if parts == nil {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

func formatDuration(took time.Duration) string {
	if took < 10*time.Second {
		return fmt.Sprintf("%d ms", took.Milliseconds())
	}
	return took.Round(time.Second).String()
}

// formatCores writes millicores, as a Kubernetes request does.
func formatCores(count float64) string { return fmt.Sprintf("%.0fm", 1000*count) }

// FormatSize writes bytes for people.
func FormatSize(bytes int64) string {
	switch {
	case bytes < mebibyte:
		return fmt.Sprintf("%d KiB", (bytes+1023)>>10)
	case bytes < 10<<30:
		return fmt.Sprintf("%d MiB", (bytes+mebibyte/2)>>20)
	}
	return fmt.Sprintf("%d GiB", (bytes+1<<29)>>30)
}

// Suggestions returns a line for each request that is far from what the job used.
func (s Summary) Suggestions() []string {
	var lines []string
	if line, ok := s.suggestMemory(); ok {
		lines = append(lines, line)
	}
	if line, ok := s.suggestCPU(); ok {
		lines = append(lines, line)
	}
	return lines
}

// suggestMemory proposes the peak and a quarter more, rounded up, and within the limit.
func (s Summary) suggestMemory() (line string, ok bool) {
	const (
		step  = 64 * mebibyte
		slack = 128 * mebibyte
	)
	peak := s.Usage.PeakMemory
	if s.Requests.MemorySetting == "" || peak <= 0 || !isFarOff(float64(peak), float64(s.Requests.Memory), slack) {
		return "", false
	}
	enough := (peak + peak/4 + step - 1) / step * step
	if s.Usage.MemoryLimit > 0 {
		enough = min(enough, s.Usage.MemoryLimit)
	}
	return fmt.Sprintf("The job peaked at %s. A memory request of %s would fit it better: set %s",
		FormatSize(peak), job.FormatLimit(enough), s.Requests.MemorySetting), true
}

// suggestCPU proposes the mean, rounded up to a tenth of a core.
func (s Summary) suggestCPU() (line string, ok bool) {
	const (
		slack       = 0.5
		shortestJob = 10 * time.Second
	)
	mean := s.meanCores()
	if s.Requests.CoresSetting == "" || s.Usage.CPU <= 0 || s.Usage.Time < shortestJob || !isFarOff(mean, s.Requests.Cores, slack) {
		return "", false
	}
	return fmt.Sprintf("The job used %s of CPU on average. A CPU request of %.0fm would fit it better: set %s",
		formatCores(mean), math.Ceil(mean*10)*100, s.Requests.CoresSetting), true
}

// isFarOff reports whether a request is worth changing. A difference within the slack never is.
func isFarOff(used, request, slack float64) bool {
	return math.Abs(used-request) > slack && (used > 1.25*request || used < request/3)
}
