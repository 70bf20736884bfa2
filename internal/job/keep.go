package job

import "time"

// Keep says that the build container of a job that has failed stays for a while, so that a shell can be opened in it.
// The container times that itself, so it ends even if no manager is left.
type Keep struct {
	// For is 0 if the job is not to be kept.
	For time.Duration
	// Namespace is that of the job's pod. It is empty on Docker.
	Namespace string `json:",omitempty"`
}
