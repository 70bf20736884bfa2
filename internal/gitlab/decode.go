package gitlab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"time"
	"unicode/utf8"
)

// The limits on a payload. They bound the memory that it takes once decoded.
const (
	// MaxPayload is the size of the largest job that is accepted.
	MaxPayload = 8 << 20
	// maxValues counts list entries and object members. Three bytes of JSON can decode to a struct of two hundred.
	maxValues = 100_000
	// maxMetadata bounds what is kept and logged even of a job that is refused.
	maxMetadata = 32 << 10
	// maxRawPayload is the size of the largest job whose JSON is kept beside it.
	maxRawPayload = 2 << 20
)

var errTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", MaxPayload>>20)

// readPayload decodes a job, and returns its JSON too unless that is large. Failing that, it still finds the id and token, so that the job can be failed.
func readPayload(body io.Reader) (payload *Payload, raw []byte, err error) {
	data, err := io.ReadAll(io.LimitReader(body, largePayload))
	if err == nil && len(data) == largePayload {
		release := awaitLargeSlot()
		defer release()
		data, err = io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(data), body), MaxPayload+1))
	}
	if err != nil {
		return recoverIDAndToken(data), nil, err
	}
	payload, err = DecodePayload(data)
	if err != nil {
		return recoverIDAndToken(data), nil, err
	}
	if len(data) > maxRawPayload {
		return payload, nil, nil
	}
	return payload, data, nil
}

// Large payloads are read one at a time, since each takes three times its size meanwhile.
const (
	largePayload = 256 << 10
	// largeSlotTimeout keeps an answer that has stalled from holding up the others.
	largeSlotTimeout = 3 * time.Second
)

var largeSlot = make(chan struct{}, 1)

// awaitLargeSlot waits until no other large payload is being read, but for no longer than largeSlotTimeout.
func awaitLargeSlot() (release func()) {
	select {
	case largeSlot <- struct{}{}:
		return func() { <-largeSlot }
	case <-time.After(largeSlotTimeout):
		return func() {}
	}
}

// DecodePayload decodes a job, unless it is past the limits.
func DecodePayload(data []byte) (*Payload, error) {
	size, values := measure(data)
	switch {
	case size > MaxPayload:
		return nil, errTooLarge
	case values > maxValues:
		return nil, fmt.Errorf("it has more than the limit of %d JSON values", maxValues)
	}
	var payload Payload
	if err := json.Unmarshal(data, &payload); err != nil {
		return nil, fmt.Errorf("%.300s", err.Error()) // it may quote a number of any length
	}
	if payload.metadataSize() > maxMetadata {
		return nil, fmt.Errorf("its token, names, repository address and features are larger than the limit of %d KiB", maxMetadata>>10)
	}
	return &payload, nil
}

// measure returns the size that a JSON text has once it is decoded and encoded again, at most, and about how many values it holds.
func measure(data []byte) (size, values int) {
	var inString, escaped bool
	for len(data) > 0 {
		char, width := utf8.DecodeRune(data)
		data = data[width:]
		switch char {
		case utf8.RuneError: // replaces each byte that is not UTF-8
			size += utf8.RuneLen(utf8.RuneError)
		case '\u2028', '\u2029': // encoding/json always escapes these
			size += len(`\u2028`)
		default:
			size += width
		}
		switch {
		case escaped:
			escaped = false
		case char == '"':
			inString = !inString
		case inString:
			escaped = char == '\\'
		case char == ',', char == '[', char == '{':
			values++
		}
	}
	return size, values
}

func (p *Payload) metadataSize() int {
	info := p.JobInfo
	size := len(p.Token) + len(info.Name) + len(info.ProjectFullPath) + len(info.ProjectJobsRunning) + len(p.GitInfo.RepoURL) + len(p.GitInfo.Ref)
	for _, prefix := range p.Features.TokenMaskPrefixes {
		size += len(prefix)
	}
	for _, reason := range p.Features.FailureReasons {
		size += len(reason)
	}
	return size
}

// recoverIDAndToken returns a payload with only the job's id and token, from JSON that may be cut short.
// It reads no further than it must, and GitLab sends those two first.
func recoverIDAndToken(data []byte) *Payload {
	var payload Payload
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, err := decoder.Token()
	for err == nil && decoder.More() && (payload.ID == 0 || payload.Token == "") {
		var key json.Token
		key, err = decoder.Token()
		switch {
		case err != nil:
		case key == "id":
			err = decoder.Decode(&payload.ID)
		case key == "token":
			err = decoder.Decode(&payload.Token)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
	}
	return &payload
}
