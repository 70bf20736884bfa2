package job

import "time"

// A warm pod starts before its job is known. A manager claims it by creating its Secret, and then setting an annotation.
// The kubelet passes both to the helper, which runs nothing until it has both.

// WarmClaim is the value of that annotation. It says what becomes of the build container.
type WarmClaim string

// The claims.
const (
	// KeepBuild runs the job in the build container that is running already.
	KeepBuild WarmClaim = "keep"
	// ReplaceBuild comes with another image, for which the kubelet replaces that container.
	ReplaceBuild WarmClaim = "replace"
)

const (
	// WarmClaimFile gives the helper the claim. It is empty until there is one.
	WarmClaimFile = "/berth-notice/claim"
	// WarmClaimVariable gives it to the build container. It is set only in one that has started after the claim.
	WarmClaimVariable = "BERTH_WARM_CLAIM"
	// WarmBuildScript is the script of a warm pod's build container. Unlike the shell, the agent costs next to nothing while it waits.
	WarmBuildScript = `trap 'exit 0' TERM; until [ -e ` + SharedAgent + ` ]; do sleep 0.05 || sleep 1; done 2>/dev/null; exec ` + SharedAgent + ` warm-build`

	// MaxWarmIdle is how long a warm pod waits for a job. It then ends by itself, even if no manager is left to delete it.
	MaxWarmIdle = 6 * time.Minute
	// WarmPlanTimeout is how long a helper that has the claim or the Plan waits for the other.
	// A kubelet that has missed the Secret would not look again for a minute, so the job is better off in a new pod.
	WarmPlanTimeout = 2 * time.Second
)
