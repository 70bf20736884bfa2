package config

// Affinity holds the scheduling constraints of job pods.
type Affinity struct {
	// NodeAffinity chooses nodes by their labels and fields.
	NodeAffinity NodeAffinity `toml:"node_affinity"`
	// PodAffinity places job pods near other pods.
	PodAffinity PodAffinity `toml:"pod_affinity"`
	// PodAntiAffinity keeps job pods away from other pods.
	PodAntiAffinity PodAffinity `toml:"pod_anti_affinity"`
}

// NodeAffinity chooses nodes.
type NodeAffinity struct {
	// Required says which nodes may run a job.
	Required NodeSelector `toml:"required_during_scheduling_ignored_during_execution"`
	// Preferred says which of them the scheduler favours. Default: none.
	Preferred []PreferredNodes `toml:"preferred_during_scheduling_ignored_during_execution"`
}

// NodeSelector matches nodes.
type NodeSelector struct {
	// Terms are alternatives: a node must match one. Default: any node.
	Terms []NodeSelectorTerm `toml:"node_selector_terms"`
}

// PreferredNodes favours some nodes.
type PreferredNodes struct {
	// Weight is from 1 to 100: the higher, the stronger the preference. Required.
	Weight int32 `toml:"weight"`
	// Preference matches the favoured nodes.
	Preference NodeSelectorTerm `toml:"preference"`
}

// NodeSelectorTerm matches the nodes that meet all of its requirements.
type NodeSelectorTerm struct {
	// MatchExpressions are requirements on a node's labels. Default: none.
	MatchExpressions []Requirement `toml:"match_expressions"`
	// MatchFields are requirements on a node's fields, such as "metadata.name". Default: none.
	MatchFields []Requirement `toml:"match_fields"`
}

// Requirement tests one label or field.
type Requirement struct {
	// Key names the label or field. Required.
	Key string `toml:"key"`
	// Operator is "In", "NotIn", "Exists" or "DoesNotExist", or for nodes also "Gt" or "Lt". Required.
	Operator string `toml:"operator"`
	// Values are what the operator compares with. Required, except with "Exists" and "DoesNotExist".
	Values []string `toml:"values"`
}

// PodAffinity relates job pods to other pods.
type PodAffinity struct {
	// Required holds terms that must all be met. Default: none.
	Required []PodAffinityTerm `toml:"required_during_scheduling_ignored_during_execution"`
	// Preferred holds terms that the scheduler tries to meet. Default: none.
	Preferred []PreferredPods `toml:"preferred_during_scheduling_ignored_during_execution"`
}

// PreferredPods is a term that the scheduler tries to meet.
type PreferredPods struct {
	// Weight is from 1 to 100: the higher, the stronger the preference. Required.
	Weight int32 `toml:"weight"`
	// Term names the other pods.
	Term PodAffinityTerm `toml:"pod_affinity_term"`
}

// PodAffinityTerm names other pods, and what counts as near them.
type PodAffinityTerm struct {
	// LabelSelector matches the other pods. Default: no pod.
	LabelSelector *LabelSelector `toml:"label_selector"`
	// TopologyKey is the node label whose equal values count as near, such as "kubernetes.io/hostname". Required.
	TopologyKey string `toml:"topology_key"`
	// Namespaces lists where the other pods are. Default: the job pod's namespace.
	Namespaces []string `toml:"namespaces"`
	// NamespaceSelector adds namespaces by their labels, or all if it is empty. Default: none.
	NamespaceSelector *LabelSelector `toml:"namespace_selector"`
	// MatchLabelKeys lists labels whose values the other pods must share with the job pod. Default: none.
	MatchLabelKeys []string `toml:"match_label_keys"`
	// MismatchLabelKeys lists labels whose values they must not share with it. Default: none.
	MismatchLabelKeys []string `toml:"mismatch_label_keys"`
}

// LabelSelector matches the objects that meet all of its requirements.
type LabelSelector struct {
	// MatchLabels holds labels that must have these values. Default: none.
	MatchLabels map[string]string `toml:"match_labels"`
	// MatchExpressions are further requirements on labels. Default: none.
	MatchExpressions []Requirement `toml:"match_expressions"`
}
