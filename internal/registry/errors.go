package registry

import (
	"bytes"
	"regexp"
	"strings"
)

// This file has every decision that rests on the text of a registry's or a credential helper's message.

// Outlook is whether a failed pull is worth another try.
type Outlook int

// The outlooks.
const (
	Unknown Outlook = iota
	// MayPass is a registry that throttles or is unwell.
	MayPass
	// Hopeless is a wrong name or denied access.
	Hopeless
	// Refused is a closed port, which is more often a mistake than a restart.
	Refused
)

var (
	mayPass = regexp.MustCompile(`(?i)too ?many ?requests|rate limit|QPS exceeded|\b(429|5\d\d) [a-z]|timeout|timed out|deadline exceeded|` +
		`connection reset|\bEOF\b|server misbehaving|temporary failure`)
	hopeless = regexp.MustCompile(`(?i)not ?found|manifest unknown|name unknown|denied|unauthorized|authoriz\w+ failed|forbidden|` +
		`authentication required|no basic auth|no such host|no match for platform|no matching manifest|x509|HTTP response to HTTPS`)
	quoted = regexp.MustCompile(`\\?"[^"]*"`)
)

// Judge reads a container runtime's message. Runtimes give no code, only text.
func Judge(message, image string) Outlook {
	// An image's name, which the message quotes, can hold any word.
	message = strings.ReplaceAll(message, image, "")
	message = quoted.ReplaceAllString(message, "")
	switch {
	case mayPass.MatchString(message):
		return MayPass
	case hopeless.MatchString(message):
		return Hopeless
	case strings.Contains(message, "connection refused"):
		return Refused
	}
	return Unknown
}

// Advice is for a job whose image could not be pulled.
func (o Outlook) Advice() string {
	if o == MayPass {
		return "The registry is throttling or unwell: use a mirror"
	}
	return "Check the image's name, and that the job has credentials for its registry"
}

// helperHasNoLogin reports whether a credential helper that failed only has no login for the server.
func helperHasNoLogin(output []byte) bool {
	return bytes.Contains(output, []byte("credentials not found"))
}
