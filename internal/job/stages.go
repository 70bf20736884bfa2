package job

import (
	"iter"
	"strings"
	"time"
)

// stageNames are gitlab-runner's. Outcomes go by their positions, so a new one goes last.
var stageNames = [...]string{
	"prepare_script", "get_sources", "restore_cache", "download_artifacts", "step_script", "after_script", "archive_cache", "upload_artifacts",
}

// StageTimes holds each stage's time in milliseconds, or 0 for a stage that did not run.
type StageTimes [len(stageNames)]uint32

// Add counts a stage's time. Its name may have a suffix such as _on_failure, and all steps count as the script.
func (s *StageTimes) Add(stage string, took time.Duration) {
	for i, name := range stageNames {
		if strings.HasPrefix(stage, strings.TrimSuffix(name, "script")) {
			s[i] += uint32(max(took.Milliseconds(), 1))
		}
	}
}

// All yields the stages that ran, in their order.
func (s StageTimes) All() iter.Seq2[string, time.Duration] {
	return func(yield func(string, time.Duration) bool) {
		for i, milliseconds := range s {
			if milliseconds > 0 && !yield(stageNames[i], time.Duration(milliseconds)*time.Millisecond) {
				return
			}
		}
	}
}
