package v1beta2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Status is what both kinds report.
type Status struct {
	// True if a manager runs, and GitLab accepts the token of each of its entries.
	// +optional
	Ready bool `json:"ready"`
	// How many managers are ready.
	// +optional
	Replicas int32 `json:"replicas"`
	// Why the object is not ready.
	Error string `json:"error,omitempty"`
	// Ready; Warning while there is something to look at; and Paused while a runner or a cell is.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// The generation that the operator last acted on.
	ObservedGeneration int64 `json:"observed_generation,omitempty"`
	// A checksum of the managers' config.
	ConfigVersion string `json:"config_map_version,omitempty"`
}

// The types of condition.
const (
	ConditionReady   = "Ready"
	ConditionWarning = "Warning"
	ConditionPaused  = "Paused"
)

// Reason is that of a condition, and of the event that announces it.
type Reason string

// The reasons for which an object is ready.
const (
	ReasonReconciled Reason = "Reconciled"
	ReasonReloading  Reason = "Reloading"
	// ReasonPaused says that pauses keep the managers from taking any job. It is a reason of the Paused condition too.
	ReasonPaused Reason = "Paused"
)

// ReasonPartlyPaused is that of the Paused condition while some runner or cell is not paused.
const ReasonPartlyPaused Reason = "PartlyPaused"

// ReasonResumed is that of the event which announces the end of the Paused condition.
const ReasonResumed Reason = "Resumed"

// The reasons for which it is not. Those about a pod are a Warning while another manager is ready.
const (
	ReasonInvalidSpec         Reason = "ConfigRenderFailed"
	ReasonNamespaceNotAllowed Reason = "ExecutorNamespaceNotAllowed"
	ReasonUnsupportedImage    Reason = "UnsupportedImage"
	ReasonCA                  Reason = "CAResolveFailed"
	ReasonAuth                Reason = "AuthFailed"
	ReasonMissingReference    Reason = "MissingReference"
	ReasonRBAC                Reason = "RBACFailed"
	ReasonSecret              Reason = "ConfigSecretFailed"
	ReasonDeployment          Reason = "DeploymentFailed"
	ReasonStarting            Reason = "Starting"
	ReasonScaledToZero        Reason = "ScaledToZero"
	ReasonPodRefused          Reason = "PodRefused"
	ReasonUnschedulable       Reason = "Unschedulable"
	ReasonImageUnavailable    Reason = "ImageUnavailable"
	ReasonManagerFailed       Reason = "ManagerFailed"
	ReasonRunnerFailing       Reason = "RunnerFailing"
	ReasonDeleting            Reason = "Deleting"
)

// ReasonManagerUnreachable says that the operator cannot ask a manager how it is. If the pod is ready, then Ready is Unknown.
const ReasonManagerUnreachable Reason = "ManagerUnreachable"

// The reasons that are only ever a Warning.
const (
	ReasonSystemPriority Reason = "SystemPriorityClass"
	ReasonConfigFinding  Reason = "ConfigFinding"
	ReasonRunnerLeft     Reason = "RunnerLeftInGitLab"
)
