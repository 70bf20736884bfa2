package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// FlagGroup is a set of gitlab-runner's feature flags that Berth treats alike.
type FlagGroup struct {
	// Support is Honoured, Unnecessary or Unsupported.
	Support Support
	// ActsAs is the value that Berth's behaviour matches, for flags that are Unsupported.
	ActsAs bool
	names  string
	// Reason is what an honoured flag does, or why another is not honoured.
	Reason string
}

// Names returns the flags' full names.
func (g FlagGroup) Names() []string {
	names := strings.Fields(g.names)
	for i := range names {
		names[i] = "FF_" + names[i]
	}
	return names
}

// FlagGroups hold every feature flag of gitlab-runner.
var FlagGroups = []FlagGroup{
	{Honoured, false, "TIMESTAMPS", "puts the time before each line of a job's log; on by default"},
	{Honoured, false, "ENABLE_JOB_INPUTS_INTERPOLATION", "fills in a job's `inputs:`; on by default"},
	{Honoured, false, "SCRIPT_SECTIONS", "folds each multi-line command in the log"},
	{Honoured, false, "ENABLE_BASH_EXIT_CODE_CHECK", "checks the exit status after each entry of a script"},
	{Honoured, false, "ENABLE_JOB_CLEANUP", "removes what a job has left in its project folder, at the end of the job"},
	{Honoured, false, "DISABLE_UMASK_FOR_KUBERNETES_EXECUTOR DISABLE_UMASK_FOR_DOCKER_EXECUTOR", "makes the checkout writable by the image's user alone"},
	{Honoured, false, "KUBERNETES_HONOR_ENTRYPOINT", "runs the image's entrypoint in the job's container"},
	{Honoured, false, "USE_ADVANCED_POD_SPEC_CONFIGURATION", "says whether pod_spec patches apply"},
	{Honoured, false, "NETWORK_PER_BUILD", "gives a job on Docker its own network even if it has no services"},
	{Honoured, false, "DISABLE_AUTOMATIC_TOKEN_ROTATION", "keeps the manager from rotating a token that expires"},
	{Honoured, false, "HASH_CACHE_KEYS", "stores and finds caches under the hashes of their keys"},
	{Honoured, false, "USE_GIT_PROACTIVE_AUTH", "makes git 2.46 or later send the job's token without being asked, so that GitLab knows who fetches a public project"},
	{Honoured, false, "USE_GIT_BUNDLE_URIS", "lets git use the bundles that a server offers when it clones, which here is for submodules; on by default"},
	{Honoured, false, "USE_GITALY_CORRELATION_ID", "sends the id of the job's request with the checkout's git requests, and shows it in the log; on by default"},
	{Honoured, false, "SECRET_RESOLVING_FAILS_IF_MISSING", "fails a job whose secret does not exist; on by default"},

	{Unnecessary, false, "USE_LEGACY_KUBERNETES_EXECUTION_STRATEGY WAIT_FOR_POD_TO_BE_REACHABLE", "the manager never connects to a job's pod"},
	{Unnecessary, false, "USE_DUMB_INIT_WITH_KUBERNETES_EXECUTOR USE_INIT_WITH_DOCKER_EXECUTOR", "the agent reaps orphaned processes"},
	{Unnecessary, false, "USE_NATIVE_CONTAINER_STOP", "the agent stops a job's processes itself"},
	{Unnecessary, false, "PRINT_POD_EVENTS", "a job's log says why its pod is waiting"},
	{Unnecessary, false, "POSIXLY_CORRECT_ESCAPES USE_LEGACY_BASH_EVAL", "Berth's scripts are written for any POSIX shell"},
	{Unnecessary, false, "USE_FASTZIP USE_LEGACY_GCS_CACHE_ADAPTER USE_LEGACY_S3_CACHE_ADAPTER", "it picks between two of gitlab-runner's own implementations"},
	{Unnecessary, false, "USE_ADAPTIVE_REQUEST_CONCURRENCY", "a job request is opened only when there is room for a job"},
	{Unnecessary, false, "USE_DYNAMIC_TRACE_FORCE_SEND_INTERVAL", "logs are sent at the interval that GitLab asks for"},
	{Unnecessary, false, "USE_DIRECT_DOWNLOAD", "artifacts come from object storage where that works, and else through GitLab"},
	{Unnecessary, false, "RESOLVE_FULL_TLS_CHAIN", "jobs are given the authority that vouched for GitLab"},
	{Unnecessary, false, "DISABLE_POWERSHELL_STDIN USE_POWERSHELL_PATH_RESOLVER", "PowerShell always reads its script from a file, and gets absolute paths"},
	{Unnecessary, false, "USE_WINDOWS_JOB_OBJECT USE_WINDOWS_LEGACY_PROCESS_STRATEGY", "it is for Windows, where Berth does not run"},

	{Unsupported, true, "MASK_ALL_DEFAULT_TOKENS", "GitLab's token prefixes are always masked"},
	{Unsupported, true, "USE_POD_ACTIVE_DEADLINE_SECONDS", "a job's pod always has a deadline"},
	{Unsupported, false, "USE_EXPONENTIAL_BACKOFF_STAGE_RETRY", "the attempts at a checkout are a fixed time apart"},
	{Unsupported, false, "CONCRETE SCRIPT_TO_STEP_MIGRATION", "only `run:` steps go through step-runner, never a `script:`"},
	{Unsupported, false, "SUSPENDABLE_ENVIRONMENTS", noSuspension},
	{Unsupported, false, "USE_JOB_ROUTER", "jobs are always asked of GitLab itself"},
	{Unnecessary, false, "CLEAN_UP_FAILED_CACHE_EXTRACT", "the new files of a cache that fails halfway are always removed"},
	{Unnecessary, false, "USE_PARALLEL_ARTIFACT_TRANSFER USE_PARALLEL_CACHE_TRANSFER", "large archives always come in parallel ranges, where the server allows them"},
	{Unsupported, false, "GIT_URLS_WITHOUT_TOKENS", "no git URL holds the job's token, but a file beside the checkout does until the job ends"},
	{Unsupported, false, "USE_GIT_NATIVE_CLONE", "a checkout is always `git init` and `git fetch`"},
	{Unsupported, false, "EXPORT_HIGH_CARDINALITY_METRICS", "there is no metric for each stage of a job"},
	{Unsupported, false, "LOG_IMAGES_CONFIGURED_FOR_JOB", "the manager's log does not list a job's images"},
	{Unnecessary, false, "USE_DOCKER_AUTOSCALER_DIAL_STDIO", "a machine's daemon is reached by its socket, or else by `docker system dial-stdio`"},
	{Unnecessary, false, "USE_FLEETING_ACQUIRE_HEARTBEATS", "a slot is always claimed on the machine itself"},
}

// InputsFlag turns job inputs on.
const InputsFlag = "FF_ENABLE_JOB_INPUTS_INTERPOLATION"

// flagsOnByDefault are those that gitlab-runner has on unless they are set.
var flagsOnByDefault = []string{
	InputsFlag,
	"FF_MASK_ALL_DEFAULT_TOKENS",
	"FF_SECRET_RESOLVING_FAILS_IF_MISSING",
	"FF_TIMESTAMPS",
	"FF_USE_ADAPTIVE_REQUEST_CONCURRENCY",
	"FF_USE_DIRECT_DOWNLOAD",
	"FF_USE_DOCKER_AUTOSCALER_DIAL_STDIO",
	"FF_USE_EXPONENTIAL_BACKOFF_STAGE_RETRY",
	"FF_USE_FASTZIP",
	"FF_USE_GITALY_CORRELATION_ID",
	"FF_USE_GIT_BUNDLE_URIS",
	"FF_USE_POD_ACTIVE_DEADLINE_SECONDS",
}

// Flag is one feature flag, with gitlab-runner's default.
type Flag struct {
	Name    string
	Default bool
}

// Flags returns every feature flag, whether or not Berth honours it. Callers must not change them.
func Flags() []Flag { return allFlags() }

var allFlags = sync.OnceValue(func() (flags []Flag) {
	for _, group := range FlagGroups {
		for _, name := range group.Names() {
			flags = append(flags, Flag{Name: name, Default: slices.Contains(flagsOnByDefault, name)})
		}
	}
	return flags
})

var flagName = regexp.MustCompile(`^FF_[A-Z0-9_]{1,80}$`)

func findFlag(name string) (FlagGroup, bool) {
	name, prefixed := strings.CutPrefix(name, "FF_")
	for _, group := range FlagGroups {
		if prefixed && slices.Contains(strings.Fields(group.names), name) {
			return group, true
		}
	}
	return FlagGroup{}, false
}

// checkFeatureFlags reports on the flags of [runners.feature_flags], and on those that environment gives as variables.
func (l *loader) checkFeatureFlags(r *Runner) {
	for _, at := range l.entries(&r.FeatureFlags) {
		group, known := findFlag(at.node.name)
		if !known && !l.hasPlaceholder(at.node.name) {
			l.report(at, SeverityWarning, CodeNoEffect, "this is no feature flag, so it is ignored; %s", suggestFlag(at.node.name))
		} else if at.node.kind == kindBool {
			l.reportFlag(at, group, at.node.name, at.node.text == "true")
		}
	}
	for _, item := range l.entries(&r.Environment) {
		name, value, _ := strings.Cut(item.node.text, "=")
		if !flagName.MatchString(name) || l.hasPlaceholder(item.node.text) {
			continue
		}
		at := location{l.locations[&r.Environment].key, item.node, true}
		group, known := findFlag(name)
		on, err := strconv.ParseBool(value)
		switch {
		case !known:
			l.report(at, SeverityWarning, CodeNoEffect, "%s is no feature flag, so it is only a variable; %s", name, suggestFlag(name))
		case name == DisableRotationFlag:
			l.report(at, SeverityWarning, CodeUnsupported, "%s is ignored as a variable; set it in [runners.feature_flags]", name)
		case err != nil && group.Support == Honoured && !strings.Contains(value, "$"):
			l.report(at, SeverityWarning, CodeNoEffect, "%s is ignored: its value must be true or false", name)
		default:
			l.reportFlag(at, group, name, on)
		}
	}
}

// reportFlag reports a flag that Berth does not honour.
func (l *loader) reportFlag(at location, group FlagGroup, name string, on bool) {
	switch {
	case group.Support == Honoured:
	case group.Support == Unnecessary:
		l.report(at, SeverityInfo, CodeUnnecessary, "%s is "+unnecessaryFormat, name, group.Reason)
	case on == group.ActsAs:
		l.report(at, SeverityInfo, CodeUnnecessary, "%s is "+unnecessaryFormat, name, "Berth always acts as if it were "+strconv.FormatBool(on))
	default:
		l.report(at, SeverityWarning, CodeUnsupported, "%s is "+unsupportedFormat, name, group.Reason)
	}
}

func suggestFlag(name string) string {
	var flags Setting
	for _, group := range FlagGroups {
		for _, name := range group.Names() {
			flags.add(&Setting{Name: name})
		}
	}
	if similar := flags.similarKey(name); similar != nil {
		return "did you mean " + similar.Name + "?"
	}
	return "gitlab-runner may have retired it, so remove it"
}
