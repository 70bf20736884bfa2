package registry

import (
	"bytes"
	"regexp"
	"strings"
)

// This file has every decision that rests on the text of a registry's or a credential helper's message.

// Outlook says whether a failed pull is worth another try.
type Outlook int

// The outlooks.
const (
	Unknown Outlook = iota
	// MayPass means that the registry is throttling or unavailable.
	MayPass
	// Hopeless means a wrong name or denied access.
	Hopeless
	// Refused means a closed port, which is more often a mistake than a restart.
	Refused
)

var (
	transientPattern = regexp.MustCompile(`(?i)too ?many ?requests|rate limit|QPS exceeded|\b(429|5\d\d) [a-z]|timeout|timed out|deadline exceeded|` +
		`connection reset|\bEOF\b|server misbehaving|temporary failure`)
	permanentPattern = regexp.MustCompile(`(?i)not ?found|manifest unknown|name unknown|denied|unauthorized|authoriz\w+ failed|forbidden|` +
		`authentication required|no basic auth|no such host|no match for platform|no matching manifest|x509|HTTP response to HTTPS`)
	quotedText = regexp.MustCompile(`\\?"[^"]*"`)
)

// Judge classifies the message of a failed pull of the image. Container runtimes give no code, only text.
func Judge(message, image string) Outlook {
	// An image's name, which the message quotes, can hold any word.
	message = strings.ReplaceAll(message, image, "")
	message = quotedText.ReplaceAllString(message, "")
	switch {
	case transientPattern.MatchString(message):
		return MayPass
	case permanentPattern.MatchString(message):
		return Hopeless
	case strings.Contains(message, "connection refused"):
		return Refused
	}
	return Unknown
}

// Advice returns what the author of a job whose image could not be pulled can do.
func (o Outlook) Advice() string {
	if o == MayPass {
		return "The registry is throttling or unavailable: use a mirror"
	}
	return "Check the image's name, and that the job has credentials for its registry"
}

// helperHasNoLogin reports whether a credential helper that failed only has no login for the server.
func helperHasNoLogin(output []byte) bool {
	return bytes.Contains(output, []byte("credentials not found"))
}
