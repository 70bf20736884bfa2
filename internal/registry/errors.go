package registry

import (
	"bytes"
	"regexp"
	"strings"
)

// This file has every decision that rests on the text of a registry's or a credential helper's message.

// PullErrorClass says whether a failed pull is worth another try.
type PullErrorClass int

// The classes.
const (
	Unknown PullErrorClass = iota
	// Transient means that the registry is throttling or unavailable.
	Transient
	// Permanent means a wrong name or denied access.
	Permanent
	// ConnectionRefused means a closed port, which is more often a mistake than a restart.
	ConnectionRefused
)

var (
	transientPattern = regexp.MustCompile(`(?i)too ?many ?requests|rate limit|QPS exceeded|\b(429|5\d\d) [a-z]|timeout|timed out|deadline exceeded|` +
		`connection reset|\bEOF\b|server misbehaving|temporary failure`)
	permanentPattern = regexp.MustCompile(`(?i)not ?found|manifest unknown|name unknown|denied|unauthorized|authoriz\w+ failed|forbidden|` +
		`authentication required|no basic auth|no such host|no match for platform|no matching manifest|x509|HTTP response to HTTPS`)
	quotedText = regexp.MustCompile(`\\?"[^"]*"`)
)

// ClassifyPullError classifies the message of a failed pull of the image. Container runtimes give no code, only text.
func ClassifyPullError(message, image string) PullErrorClass {
	// An image's name, which the message quotes, can hold any word.
	message = strings.ReplaceAll(message, image, "")
	message = quotedText.ReplaceAllString(message, "")
	switch {
	case transientPattern.MatchString(message):
		return Transient
	case permanentPattern.MatchString(message):
		return Permanent
	case strings.Contains(message, "connection refused"):
		return ConnectionRefused
	}
	return Unknown
}

// Advice returns what the author of a job whose image could not be pulled can do.
func (c PullErrorClass) Advice() string {
	if c == Transient {
		return "The registry is throttling, down or out of reach: check its name, or use a mirror"
	}
	return "Check the image's name, and that the job has credentials for its registry"
}

// helperHasNoLogin reports whether a credential helper that failed only has no login for the server.
func helperHasNoLogin(output []byte) bool {
	return bytes.Contains(output, []byte("credentials not found"))
}
