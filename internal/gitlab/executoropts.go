package gitlab

import (
	"encoding/json"
	"maps"
	"slices"
)

// ExecutorOpts are an image's options for each executor.
type ExecutorOpts struct {
	Docker struct {
		Platform string `json:"platform,omitempty"`
		User     User   `json:"user,omitempty"`
	} `json:"docker,omitzero"`
	Kubernetes struct {
		User User `json:"user,omitempty"`
	} `json:"kubernetes,omitzero"`
	// Unknown names an option that has no field here, such as "docker:gpus". It is empty if there is none.
	Unknown string `json:"-"`
}

var knownExecutorOpts = map[string][]string{"docker": {"platform", "user"}, "kubernetes": {"user"}}

// UnmarshalJSON notes an option that a later GitLab may send, so that no job runs without one that it asked for.
func (o *ExecutorOpts) UnmarshalJSON(data []byte) error {
	type fields ExecutorOpts
	if err := json.Unmarshal(data, (*fields)(o)); err != nil {
		return err
	}
	var executors map[string]map[string]json.RawMessage
	_ = json.Unmarshal(data, &executors) // what is no object holds no option
	for _, executor := range slices.Sorted(maps.Keys(executors)) {
		for _, option := range slices.Sorted(maps.Keys(executors[executor])) {
			if !slices.Contains(knownExecutorOpts[executor], option) {
				o.Unknown = executor + ":" + option
				return nil
			}
		}
	}
	return nil
}
