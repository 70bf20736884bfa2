package gitlabsim

import (
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-ci/berth/internal/gitlab"
)

const (
	jobTokenHeader = "JOB-TOKEN"
	// maxTrace fails a job whose log outgrows it.
	maxTrace = 128 << 20
	maxPatch = 16 << 20
)

// SetPendingFinals makes each job's first n final updates that carry a checksum get 202, as they do while
// GitLab moves the log to storage.
func (s *Server) SetPendingFinals(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pendingFinals = n
}

// asJob calls handle, under s.mu, if the token is that of the job in the path and that job runs.
// Otherwise it refuses the request and returns false.
func (s *Server) asJob(w http.ResponseWriter, r *http.Request, token string, handle func(*Job)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	job := s.jobs[token]
	if job == nil || strconv.FormatInt(job.id, 10) != r.PathValue("id") {
		refuse(w, http.StatusForbidden, "")
		return false
	}
	if job.activeLocked() && job.expiredLocked() {
		job.endLocked(gitlab.Failed, "job_token_expired")
	}
	if !job.activeLocked() {
		refuseInactive(w, job)
		return false
	}
	handle(job)
	return true
}

// admitJob is asJob for a call with a large body, which is not read unless the token is good.
func (s *Server) admitJob(w http.ResponseWriter, r *http.Request) bool {
	return s.asJob(w, r, r.Header.Get(jobTokenHeader), func(*Job) {})
}

// isRunning reports whether the token is that of any running job, which may read every project and archive.
func (s *Server) isRunning(token string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	job := s.jobs[token]
	return job != nil && job.activeLocked() && !job.expiredLocked()
}

func refuseInactive(w http.ResponseWriter, job *Job) {
	w.Header().Set("Job-Status", string(job.record.State))
	refuse(w, http.StatusForbidden, "Job is not processing on runner")
}

func (s *Server) acknowledge(w http.ResponseWriter, job *Job, code int) {
	w.Header().Set("Job-Status", string(job.record.State))
	w.Header().Set("X-GitLab-Trace-Update-Interval", strconv.FormatInt(wholeSeconds(s.interval), 10))
	writeJSON(w, code, code)
}

type jobUpdate struct {
	Token string `json:"token"`
	gitlab.Update
}

func (s *Server) updateJob(w http.ResponseWriter, r *http.Request) {
	update, ok := readJSON[jobUpdate](w, r)
	if !ok {
		return
	}
	s.asJob(w, r, update.Token, func(job *Job) {
		switch {
		case update.State == gitlab.Running:
			job.record.Updates++
			s.acknowledge(w, job, http.StatusOK)
		case update.State != gitlab.Success && update.State != gitlab.Failed:
			refuse(w, http.StatusBadRequest, "state does not have a valid value")
		case update.Output.Checksum != "" && job.deferredFinals < s.pendingFinals:
			job.deferredFinals++
			s.acknowledge(w, job, http.StatusAccepted)
		default:
			job.finishLocked(update.Update)
			s.acknowledge(w, job, http.StatusOK)
		}
	})
}

// finishLocked applies a final update. A wrong checksum is only noted.
func (j *Job) finishLocked(final gitlab.Update) {
	j.record.FinalUpdates++
	j.record.ExitCode = final.ExitCode
	j.record.Checksum = compareChecksum(j.record.Trace, final.Output)
	switch {
	case final.State == gitlab.Success:
		j.endLocked(gitlab.Success, "")
	case slices.Contains(failureReasons, final.FailureReason):
		j.endLocked(gitlab.Failed, final.FailureReason)
	default:
		j.endLocked(gitlab.Failed, gitlab.UnknownFailure)
	}
}

func compareChecksum(trace []byte, sent gitlab.Output) ChecksumResult {
	if sent.Checksum == "" {
		return ChecksumNone
	}
	if sent != (gitlab.Output{Checksum: fmt.Sprintf("crc32:%08x", crc32.ChecksumIEEE(trace)), Bytesize: int64(len(trace))}) {
		return ChecksumMismatched
	}
	return ChecksumMatched
}

func (s *Server) appendTrace(w http.ResponseWriter, r *http.Request) {
	if !s.admitJob(w, r) {
		return
	}
	first, _, _ := strings.Cut(r.Header.Get("Content-Range"), "-")
	offset, err := strconv.ParseUint(first, 10, 62)
	if err != nil {
		refuse(w, http.StatusBadRequest, "Content-Range is missing or malformed")
		return
	}
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPatch))
	if err != nil {
		refuseBody(w, err)
		return
	}
	s.asJob(w, r, r.Header.Get(jobTokenHeader), func(job *Job) {
		end := offset + uint64(len(data))
		if end > maxTrace { // Rails tests this before the offset
			job.endLocked(gitlab.Failed, "trace_size_exceeded")
			refuseInactive(w, job)
			return
		}
		if offset == uint64(len(job.record.Trace)) {
			job.record.Trace = append(job.record.Trace, data...)
			job.changed.notify()
		}
		stored := uint64(len(job.record.Trace))
		w.Header().Set("Range", fmt.Sprintf("0-%d", stored))
		if stored != end { // so any append that would have ended here passes for a repeat
			refuse(w, http.StatusRequestedRangeNotSatisfiable, "")
			return
		}
		s.acknowledge(w, job, http.StatusAccepted)
	})
}
