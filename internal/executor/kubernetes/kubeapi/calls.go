package kubeapi

//go:generate go run ../../../../tools/rbacgen ../../../..

// Feature is a part of the executor that needs its own rights.
type Feature struct {
	Name string
	// Key is the setting that turns the feature on. If it is empty, the feature's calls are in the manager's Role.
	Key string
	// Without says what is lost when its calls are not allowed. If it is empty, the runner does not start.
	Without string
}

// The features, as docs/rbac.md lists them.
var (
	FeatureJobs   = &Feature{Name: "Running jobs"}
	FeatureLeases = &Feature{
		Name: "Handover and claims",
		Without: "a job that outlives its manager is not counted against concurrent, and is cleaned up only 30 s after it ends; " +
			"and each manager counts only its own claims on quota, so several may take the same last slot",
	}
	FeatureJournal = &Feature{
		Name:    "The journal",
		Without: "a job that is still waiting for its pod outlives its manager only if the next has the same state directory",
	}
	FeaturePausing       = &Feature{Name: "Pausing, in the manager's own namespace", Without: "`berth pause` does not reach a manager in a pod"}
	FeatureQuotas        = &Feature{Name: "Checking quotas", Without: "jobs are taken whether or not a quota has room for them"}
	featurePausePods     = &Feature{Name: "Pause pods", Key: "autoscaler"}
	featurePriorityClass = &Feature{
		Name:    "Creating the pause pods' class",
		Key:     "autoscaler",
		Without: "the PriorityClass must exist already",
	}
	FeatureEvents            = &Feature{Name: "Explaining stuck pods", Without: "a job's log cannot say which volume or sandbox held its pod up"}
	FeatureServiceNotices    = &Feature{Name: "Explaining dead services", Without: "only the manager's log says that a service has died or an image is failing to pull, a job waits for its port until poll_timeout, and keep_failed_jobs has no effect"}
	FeatureServiceLogs       = &Feature{Name: "Showing services' logs", Without: "CI_DEBUG_SERVICES is ignored, and a container that ends early with 0 is reported without its last lines"}
	FeatureWarmPods          = &Feature{Name: "Warm pods", Without: "warm_pods has no effect"}
	FeatureSizing            = &Feature{Name: "Sizing requests", Without: "each manager sizes jobs only by what it has seen since its start"}
	featureDisruptionBudgets = &Feature{Name: "Disruption budgets", Key: "pod_disruption_budget"}
	featureNamespacePerJob   = &Feature{Name: "A namespace for each job", Key: "namespace_per_job"}
	FeatureNodeCheck         = &Feature{Name: "Checking nodes", Key: "berth check --live", Without: "nodes are not checked"}
)

// Call is one kind of request to the API server. The client makes no request that is not a Call.
type Call struct {
	Verb, Group, Resource string
	Feature               *Feature
	When                  string
}

const coordination = "coordination.k8s.io"

// The calls, by feature.
var (
	CreatePod = Call{"create", "", "pods", FeatureJobs, "once for each job; as a dry run at the start, under a quota for each new size of pod, " +
		"and once a minute for each service account whose pods have pull secrets or need a user"}
	CreateSecret = Call{"create", "", "secrets", FeatureJobs, "once for each job, and once more for each further MiB of its scripts and variables; the Secret goes with its pod"}
	DeletePod    = Call{"delete", "", "pods", FeatureJobs, "once for each job, and once more to stop one"}
	ListPods     = Call{"list", "", "pods", FeatureJobs, "at the start, and when a watch cannot resume"}
	WatchPods    = Call{"watch", "", "pods", FeatureJobs, "one for each namespace; under a quota, a second for the pods that are not Berth's"}
	GetPod       = Call{"get", "", "pods", FeatureJobs, "after the reply to a create was lost"}
	GetSecret    = Call{"get", "", "secrets", FeatureJobs, "to adopt a job, when another manager's job loses its pod, and after the reply to a create was lost"}

	CreateLease = Call{"create", coordination, "leases", FeatureLeases, "at the start, for each runner entry; under a quota, one for all claims"}
	PatchLease  = Call{"patch", coordination, "leases", FeatureLeases, "every 10 s for each runner entry; to take over a manager's jobs; twice for each job request while quota is scarce"}
	DeleteLease = Call{"delete", coordination, "leases", FeatureLeases, "when a manager has gone and left no job"}
	ListLeases  = Call{"list", coordination, "leases", FeatureLeases, "at the start, and when a watch cannot resume"}
	WatchLeases = Call{"watch", coordination, "leases", FeatureLeases, "one for each namespace"}

	CreateJournal = Call{"create", "", "secrets", FeatureJournal, "when a job has to wait and no other does; when a manager exits and leaves jobs running"}
	UpdateJournal = Call{"update", "", "secrets", FeatureJournal, "when the waiting jobs or their reasons change"}
	DeleteJournal = Call{"delete", "", "secrets", FeatureJournal, "when no job waits any longer"}
	GetJournal    = Call{"get", "", "secrets", FeatureJournal, "once for each manager that has gone"}

	ListPauses  = Call{"list", coordination, "leases", FeaturePausing, "at the start of a manager in a pod, and when a watch cannot resume"}
	WatchPauses = Call{"watch", coordination, "leases", FeaturePausing, "one for each manager in a pod"}
	CreatePause = Call{"create", coordination, "leases", FeaturePausing, "by `berth pause`"}
	PatchPause  = Call{"patch", coordination, "leases", FeaturePausing, "to confirm a new pause; by `berth pause`, to change one"}
	DeletePause = Call{"delete", coordination, "leases", FeaturePausing, "by `berth resume`"}

	ListQuotas  = Call{"list", "", "resourcequotas", FeatureQuotas, "at the start, when a watch cannot resume, and for each claim on a scarce quota that counts Secrets"}
	WatchQuotas = Call{"watch", "", "resourcequotas", FeatureQuotas, "one for each namespace"}

	ListEvents = Call{"list", "", "events", FeatureEvents, "for a pod that did not start in time, or that may be waiting for a volume: 5 at once, then 1 a minute, for the whole manager"}
	PatchPod   = Call{"patch", "", "pods", FeatureServiceNotices, "when a service dies while its job runs; when the agent runs and another container is held up; with CI_DEBUG_SERVICES, when one has logged more; to keep a failed job's pod"}
	getPodLog  = Call{"get", "", "pods/log", FeatureServiceLogs, "every 2 s for each service of a job that sets CI_DEBUG_SERVICES; once for a container that ends early with 0"}

	CreateWarmPod    = Call{"create", "", "pods", FeatureWarmPods, "in place of one that a job has taken, and every 5 minutes for one that none has; its pull secret follows, if it needs one"}
	ClaimWarmPod     = Call{"patch", "", "pods", FeatureWarmPods, "once for each job that takes a warm pod, after its Secret is created"}
	DeleteWarmPod    = Call{"delete", "", "pods", FeatureWarmPods, "when a warm pod is old, is not wanted, or has quota that a job needs"}
	AnnounceWarmPods = Call{"patch", coordination, "leases", FeatureWarmPods, "when a manager begins and ceases to keep its share of them"}

	GetSizes    = Call{"get", "", "secrets", FeatureSizing, "at the start, and once a minute while jobs end"}
	CreateSizes = Call{"create", "", "secrets", FeatureSizing, "once for each runner"}
	UpdateSizes = Call{"update", "", "secrets", FeatureSizing, "once a minute while jobs end, and when one has run out of memory or was evicted"}

	CreateBudget = Call{"create", "policy", "poddisruptionbudgets", featureDisruptionBudgets, "once for each job; the budget goes with its pod"}

	CreateNamespace = Call{"create", "", "namespaces", featureNamespacePerJob, "once for each job"}
	GetNamespace    = Call{"get", "", "namespaces", featureNamespacePerJob, "when the job's namespace exists already"}
	DeleteNamespace = Call{"delete", "", "namespaces", featureNamespacePerJob, "once for each job"}

	CreateDeployment    = Call{"create", "apps", "deployments", featurePausePods, "once for each runner entry"}
	PatchDeployment     = Call{"patch", "apps", "deployments", featurePausePods, "when the number of pause pods changes"}
	DeleteDeployment    = Call{"delete", "apps", "deployments", featurePausePods, "when the manager exits"}
	CreatePriorityClass = Call{"create", "scheduling.k8s.io", "priorityclasses", featurePriorityClass, "if the default class is missing"}

	ListNodes = Call{"list", "", "nodes", FeatureNodeCheck, "once for each runner entry"}

	// reviewAccess is allowed to every user, so it has no Feature and is in no Role.
	reviewAccess = Call{"create", "authorization.k8s.io", "selfsubjectaccessreviews", nil, "at the start, once for each call that the config needs"}
	// So is reviewIdentity.
	reviewIdentity = Call{"create", "authentication.k8s.io", "selfsubjectreviews", nil, "by `berth pause`, for the name of who pauses"}
)

// Calls lists every request that Berth makes. The Role and the docs' table are generated from it.
var Calls = []Call{
	CreatePod, CreateSecret, DeletePod, ListPods, WatchPods, GetPod, GetSecret,
	CreateLease, PatchLease, DeleteLease, ListLeases, WatchLeases,
	CreateJournal, UpdateJournal, DeleteJournal, GetJournal, ListQuotas, WatchQuotas,
	ListPauses, WatchPauses, CreatePause, PatchPause, DeletePause,
	ListEvents, PatchPod, getPodLog,
	CreateWarmPod, ClaimWarmPod, DeleteWarmPod, AnnounceWarmPods, GetSizes, CreateSizes, UpdateSizes,
	execWebSocket, execSPDY,
	CreateBudget, CreateNamespace, GetNamespace, DeleteNamespace,
	CreateDeployment, PatchDeployment, DeleteDeployment, CreatePriorityClass, ListNodes, reviewAccess, reviewIdentity,
}

func (c Call) String() string { return c.Verb + " " + c.Resource }

// namespaced reports whether the call's resource belongs to a namespace.
func (c Call) namespaced() bool {
	return c.Feature != featureNamespacePerJob && c != ListNodes && c != CreatePriorityClass && c != reviewAccess && c != reviewIdentity
}
