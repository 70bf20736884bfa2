package planner

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// The limits on what planning makes of a payload. A small one can ask for the same text many times over,
// and all of a manager's jobs share its memory.
const (
	// maxExpansion bounds the texts that hold references, and all that those are replaced with.
	maxExpansion = 4 << 20
	// MaxMasked bounds the values that are masked.
	MaxMasked = 2 << 20
	// maxContainers bounds the variables and commands of all containers. Each service gets a copy of every public variable.
	maxContainers = 8 << 20
	// entrySize is what a variable or an argument adds to a container's spec, besides its text.
	entrySize = 256
	// maxLogins bounds DOCKER_AUTH_CONFIG and GitLab's own registry credentials.
	maxLogins = 256 << 10
	// maxName bounds a cache's key, and an image's name, aliases, user and platform.
	maxName = 1 << 10
	// maxPath bounds a secret's address, and GIT_CLONE_PATH, which is part of every file variable.
	maxPath = 4 << 10

	maxSteps     = 20
	maxServices  = 50
	maxArtifacts = 200
	maxCacheKeys = 100
	maxSecrets   = 1000
)

// checkCounts refuses a payload with too many of the things that cost far more than their JSON.
func checkCounts(payload *gitlab.Payload) *job.Failure {
	cacheKeys := 0
	for _, cache := range payload.Cache {
		cacheKeys += 1 + len(cache.FallbackKeys)
	}
	for _, list := range []struct {
		what         string
		count, limit int
	}{
		{"steps", len(payload.Steps), maxSteps},
		{"services", len(payload.Services), maxServices},
		{"artifacts and reports", len(payload.Artifacts), maxArtifacts},
		{"cache keys and fallback keys", cacheKeys, maxCacheKeys},
		{"secrets", len(payload.Secrets), maxSecrets},
	} {
		if list.count > list.limit {
			return job.Failf(gitlab.ConfigurationError, "the job has %d %s, and the limit is %d", list.count, list.what, list.limit)
		}
	}
	return nil
}

// tooLarge returns the failure for something that is over its size limit.
func tooLarge(what string, limit int) *job.Failure {
	return job.Failf(gitlab.ConfigurationError, "the size of %s is over the limit of %s", what, formatSize(limit))
}

func formatSize(bytes int) string {
	if bytes%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d KiB", bytes>>10)
}

// encodedSize returns about how many bytes the texts take in JSON, which is how they reach Docker, Kubernetes and the agent.
func encodedSize(texts ...string) (size int) {
	for _, text := range texts {
		for _, char := range text {
			switch {
			case char == '\n', char == '\r', char == '\t', char == '"', char == '\\':
				size += len(`\n`)
			case char < ' ', char == '<', char == '>', char == '&', char == '\u2028', char == '\u2029':
				size += len(`\u0000`)
			default:
				size += utf8.RuneLen(char)
			}
		}
	}
	return size
}

// containerBudget is what is left of maxContainers.
type containerBudget int

// subtract counts a container against the budget, and fails once that is used up.
func (b *containerBudget) subtract(container job.Container) error {
	for _, argument := range slices.Concat(container.Entrypoint, container.Command, container.PullPolicies) {
		*b -= containerBudget(entrySize + encodedSize(argument))
	}
	for _, variable := range container.Variables {
		*b -= containerBudget(entrySize + encodedSize(variable.Key, variable.Value))
	}
	if *b < 0 {
		return tooLarge("the variables and commands of the job's containers", maxContainers)
	}
	return nil
}

func loginsSize(l job.Logins) int {
	size := encodedSize(l.Config)
	for _, credential := range l.Credentials {
		size += entrySize + encodedSize(credential.URL, credential.Username, credential.Password)
	}
	return size
}
