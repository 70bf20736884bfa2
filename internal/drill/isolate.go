package drill

import (
	"cmp"
	"crypto/rand"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
)

const (
	// maxParallelJobs limits the drill's jobs, so that they do not crowd out the real ones.
	maxParallelJobs = 4
	// maxPodStartSeconds caps poll_timeout, in seconds. It leaves time for a new node and a first pull.
	maxPodStartSeconds = 120
)

// overrides are the settings that the drill puts in place of an entry's own.
type overrides struct {
	url    string
	runner gitlabsim.Runner
	// host is the simulator's, as jobs name it. noProxy is the manager's own list of exceptions.
	host, noProxy string
	folder        string
}

// isolate returns an entry that places jobs as the given one does, but shares no GitLab, folder or cache with it.
// An executor knows its jobs by GitLab's address and the runner's id, so it shares none of those either.
func isolate(entry config.Runner, in overrides) config.Runner {
	entry.URL = in.url
	entry.ID = in.runner.ID
	entry.Token = in.runner.Token
	entry.CloneURL = ""
	entry.TLSCAFile = ""
	entry.TLSCertFile = ""
	entry.TLSKeyFile = ""
	entry.Environment = bypassProxies(entry.Environment, in.noProxy, in.host)
	ownFolder := "berth-drill-" + nonce()
	entry.Cache.Path = path.Join(entry.Cache.Path, ownFolder)
	// The drill limits its jobs itself, so that a wait for a slot is not timed as a slow pickup.
	entry.Limit = 0
	entry.Kubernetes.PollTimeout = min(entry.Kubernetes.PollTimeout, maxPodStartSeconds)
	entry.Kubernetes.PausePods = config.PausePods{} // a drill is too short for new nodes to be worth their price
	entry.Kubernetes.Sizing = config.Sizing{}       // its history would be left behind
	entry.Kubernetes.WebTerminal = false            // the drill has no session server
	if entry.Kubernetes.HasWarmPods() {             // one shows that they work, whatever the time of day
		entry.Kubernetes.WarmPods = 1
		entry.Kubernetes.WarmPodPolicies = nil
	}
	entry.Docker.DisableCache = true // no later job would reuse the volumes, so they would only be left behind
	// No manager would be left to remove the jobs that the drill has fail.
	entry.Kubernetes.KeepFailedJobs = config.KeepFailedJobs{}
	entry.Docker.KeepFailedJobs = config.KeepFailedJobs{}
	// The drill's scripts are for a POSIX shell, and the config's are not.
	if entry.Shell == job.PowerShell {
		entry.Shell = ""
		entry.PreBuildScript, entry.PostBuildScript = "", ""
		entry.PreGetSourcesScript, entry.PostGetSourcesScript = "", ""
	}
	switch {
	case entry.OverSSH(): // inside the entry's own folders, which shows that its user can write there
		entry.BuildsDir = path.Join(cmp.Or(entry.BuildsDir, "builds"), ownFolder)
		entry.CacheDir = path.Join(cmp.Or(entry.CacheDir, "cache"), ownFolder)
	case onThisMachine(entry):
		entry.BuildsDir = filepath.Join(in.folder, "builds")
		entry.CacheDir = filepath.Join(in.folder, "cache")
	}
	return entry
}

// parallelismFor returns how many jobs the drill runs at once.
func parallelismFor(concurrent int, entry config.Runner) int {
	return min(concurrent, cmp.Or(entry.Limit, maxParallelJobs), maxParallelJobs)
}

// bypassProxies adds host to the exceptions of the jobs' proxies. The proxies stay, since the bucket may need them.
func bypassProxies(environment []string, except, host string) []string {
	for _, assignment := range environment {
		if key, value, _ := strings.Cut(assignment, "="); strings.EqualFold(key, "no_proxy") {
			except = value
		}
	}
	except = withException(except, host)
	return slices.Concat(environment, []string{"no_proxy=" + except, "NO_PROXY=" + except})
}

// withException adds a host to a no_proxy list.
func withException(except, host string) string {
	switch strings.TrimSpace(except) {
	case "":
		return host
	case "*": // git takes this for a wildcard only if it stands alone
		return "*"
	}
	return except + "," + host
}

func nonce() string { return strings.ToLower(rand.Text()[:12]) }
