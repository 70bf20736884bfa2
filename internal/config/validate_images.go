package config

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// checkPullPolicies returns the policies without the empty ones, which mean the default.
func (l *loader) checkPullPolicies(policies []string) []string {
	for i := range policies {
		l.oneOf(&policies[i], "always", "if-not-present", "never")
	}
	return slices.DeleteFunc(policies, isEmpty)
}

func (l *loader) checkPatterns(lists ...[]string) {
	for _, patterns := range lists {
		for i, pattern := range patterns {
			if !doublestar.ValidatePattern(pattern) {
				l.fail(&patterns[i], CodeInvalidValue, "%q is not a valid pattern", pattern)
			}
		}
	}
}

func (l *loader) checkServices(services []Service) {
	for i := range services {
		service := &services[i]
		if strings.TrimSpace(service.Name) == "" {
			l.fail(&service.Name, CodeMissing, "is required: it is the service's image")
		}
		l.checkEnvironment(&service.Environment)
	}
}

// AllowsImage reports whether an image matches one of the patterns of a list such as allowed_images. An empty list allows every image.
func AllowsImage(patterns []string, image string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := doublestar.Match(pattern, image) // a bad pattern allows nothing
		return matches
	})
}
