package job

import (
	"encoding/json"
	"fmt"
)

// Launch is what the manager learns about a job on Docker after its helper may have started. Like the Plan, it is private to a release.
// The build container can read it.
type Launch struct {
	// Preamble replaces the Plan's.
	Preamble []byte
	// Endpoints has the addresses at which each service may listen, by its position in the Plan. It is ready when any takes a connection.
	Endpoints map[int][]string
	// Entrypoint is empty unless the script runs under one.
	Entrypoint []string
}

// Encode returns the content of LaunchFile.
func (l Launch) Encode() []byte {
	encoded, _ := json.Marshal(l)
	return encoded
}

// DecodeLaunch reads what Encode wrote.
func DecodeLaunch(encoded []byte) (launch Launch, err error) {
	if err := json.Unmarshal(encoded, &launch); err != nil {
		return Launch{}, fmt.Errorf("reading %s: %w", LaunchFile, err)
	}
	return launch, nil
}
