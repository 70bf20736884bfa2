package status

import (
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// JobRef names a job. Host and Project are empty if only its id is known.
type JobRef struct {
	ID            int64
	Host, Project string
}

// jobPath matches the path of a job's page, and of the pages below it such as its raw log.
var jobPath = regexp.MustCompile(`^/(.+?)/-/jobs/(\d+)(/.*)?$`)

// ParseJobRef reads a job's id, with or without GitLab's "#", or the URL of its page. Its errors do not repeat the text, which may hold a token.
func ParseJobRef(text string) (JobRef, error) {
	text = strings.TrimSpace(text)
	var ref JobRef
	id := strings.TrimPrefix(text, "#")
	if page, err := url.Parse(text); err == nil && page.Host != "" {
		match := jobPath.FindStringSubmatch(page.Path)
		if match == nil {
			return JobRef{}, errors.New("that URL is not a job's, which ends in /-/jobs/ID")
		}
		ref = JobRef{Host: page.Host, Project: match[1]}
		id = match[2]
	}
	var err error
	ref.ID, err = parseJobID(id)
	return ref, err
}

func parseJobID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id <= 0 {
		return 0, errors.New("a job is named by its id, such as 1234, or its URL, such as https://gitlab.example.com/group/app/-/jobs/1234")
	}
	return id, nil
}

// isOn reports whether the job's URL has the host of that GitLab.
func (ref JobRef) isOn(gitlabURL string) bool {
	server, err := url.Parse(gitlabURL)
	return err == nil && ref.Host != "" && strings.EqualFold(server.Host, ref.Host)
}
