package gitlabsim

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"strconv"
)

const (
	archiveType = "archive"
	// maxArtifact is the largest upload. Uploads stay in memory.
	maxArtifact = 256 << 20
)

func (s *Server) uploadArtifact(w http.ResponseWriter, r *http.Request) {
	if !s.admitJob(w, r) {
		return
	}
	if r.ContentLength > maxArtifact {
		refuse(w, http.StatusRequestEntityTooLarge, "")
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxArtifact)
	name, content, err := readUpload(r)
	if err != nil {
		refuseBody(w, err)
		return
	}
	kind := cmp.Or(r.URL.Query().Get("artifact_type"), archiveType)
	s.asJob(w, r, r.Header.Get(jobTokenHeader), func(job *Job) {
		if stored, found := job.record.Artifacts[kind]; found && !bytes.Equal(stored, content) {
			refuse(w, http.StatusBadRequest, "another artifact of the same type already exists")
			return
		}
		job.record.Artifacts[kind] = content
		if kind == archiveType {
			job.archiveName = name
		}
		writeJSON(w, http.StatusCreated, http.StatusCreated)
	})
}

// readUpload returns the form's part named "file".
func readUpload(r *http.Request) (name string, content []byte, err error) {
	form, err := r.MultipartReader()
	if err != nil {
		return "", nil, err
	}
	for {
		part, err := form.NextPart()
		if errors.Is(err, io.EOF) {
			return "", nil, errors.New("file is missing")
		}
		if err != nil {
			return "", nil, err
		}
		if part.FormName() == "file" && part.FileName() != "" {
			content, err := io.ReadAll(part)
			return part.FileName(), content, err
		}
	}
}

func (s *Server) downloadArtifacts(w http.ResponseWriter, r *http.Request) {
	if !s.isRunning(r.Header.Get(jobTokenHeader)) {
		refuse(w, http.StatusUnauthorized, "")
		return
	}
	archive, found := s.archive(r.PathValue("id"))
	if !found {
		refuse(w, http.StatusNotFound, "")
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(archive)))
	_, _ = w.Write(archive)
}

func (s *Server) archive(jobID string) (content []byte, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, job := range s.jobs {
		if strconv.FormatInt(job.id, 10) == jobID {
			content, found = job.record.Artifacts[archiveType]
		}
	}
	return content, found
}
