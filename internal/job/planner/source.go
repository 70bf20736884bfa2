package planner

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

var commitID = regexp.MustCompile(`^[0-9a-fA-F]{7,64}$`)

// source plans the checkout.
func (in *Input) source(vars *scope) (job.Source, error) {
	info := in.Payload.GitInfo
	source := job.Source{
		Strategy:     in.strategy(vars),
		Ref:          info.Ref,
		SHA:          info.SHA,
		ObjectFormat: info.ObjectFormat,
		Refspecs:     info.Refspecs,
		Depth:        info.Depth,
		FetchFlags:   vars.flags("GIT_FETCH_EXTRA_FLAGS", "--prune", "--quiet"),
		Checkout:     vars.boolean("GIT_CHECKOUT", true),
		CleanFlags:   vars.flags("GIT_CLEAN_FLAGS", "-ffdx"),
		CleanConfig:  boolOr(in.Runner.CleanGitConfig, !in.onHost() || in.ExecutorInfo.HasDriver),
		LFS:          !vars.boolean("GIT_LFS_SKIP_SMUDGE", false),
		Before:       slices.Concat(scriptEntries(in.Runner.PreGetSourcesScript), in.hook("pre_get_sources_script")),
		After:        slices.Concat(in.hook("post_get_sources_script"), scriptEntries(in.Runner.PostGetSourcesScript)),
		Attempts:     vars.attempts("GET_SOURCES_ATTEMPTS"),
		Timeout:      time.Duration(in.Runner.GetSourcesTimeout),
	}
	if source.Strategy == job.None || source.Strategy == job.Empty {
		return job.Source{Strategy: source.Strategy}, nil
	}
	remote, err := url.Parse(info.RepoURL)
	if err != nil || remote.Host == "" || !commitID.MatchString(info.SHA) {
		return job.Source{}, job.Failf(gitlab.SystemFailure, "GitLab sent no usable repository address and commit for the job")
	}
	source.Username = cmp.Or(remote.User.Username(), "gitlab-ci-token")
	source.Password, _ = remote.User.Password()
	source.Password = cmp.Or(source.Password, in.Payload.Token)
	remote.User = nil
	source.URL = remote.String()
	repository := cmp.Or(in.Payload.JobInfo.ProjectFullPath, vars.get("CI_PROJECT_PATH")) + ".git"
	if server, ok := cloneServer(in.Runner.CloneURL); ok {
		source.URL = server + "/" + repository
	}
	source.Servers = httpServers(source.URL, remote.String(), in.Runner.URL)
	source.ProactiveAuth = in.featureFlag(vars, "FF_USE_GIT_PROACTIVE_AUTH", false)
	source.BundleURIs = in.featureFlag(vars, "FF_USE_GIT_BUNDLE_URIS", true)
	if in.featureFlag(vars, "FF_USE_GITALY_CORRELATION_ID", true) {
		source.CorrelationID = in.Payload.RequestID
	}
	source.Submodules, err = submodules(vars, info.Depth)
	// GitLab may be served below a path, which its SSH addresses lack.
	server, found := strings.CutSuffix(source.URL, "/"+repository)
	if found && len(httpServers(server)) > 0 && vars.boolean("GIT_SUBMODULE_FORCE_HTTPS", false) {
		source.Submodules.SSHPrefixes = sshPrefixes(vars, remote.Hostname())
		source.Submodules.HTTPPrefix = server + "/"
	}
	return source, err
}

// cloneServer reads clone_url as gitlab-runner does: one with no scheme does not count, and SSH logs in as git.
func cloneServer(cloneURL string) (server string, ok bool) {
	address, err := url.Parse(cloneURL)
	if err != nil || address.Scheme == "" {
		return "", false
	}
	switch {
	case address.Scheme != "ssh":
		address.User = nil
	case address.User == nil:
		address.User = url.User("git")
	}
	return strings.TrimRight(address.String(), "/"), true
}

// httpServers returns the scheme and host of each HTTP address, once.
func httpServers(addresses ...string) []string {
	var servers []string
	for _, text := range addresses {
		address, err := url.Parse(text)
		if err != nil || address.Scheme != "http" && address.Scheme != "https" {
			continue
		}
		if server := address.Scheme + "://" + address.Host; !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers
}

// sshPrefixes returns the ways in which GitLab's SSH addresses begin.
func sshPrefixes(vars *scope, webHost string) []string {
	host := cmp.Or(vars.get("CI_SERVER_SHELL_SSH_HOST"), vars.get("CI_SERVER_HOST"), webHost)
	port := cmp.Or(vars.get("CI_SERVER_SHELL_SSH_PORT"), "22")
	return []string{"git@" + host + ":", "ssh://git@" + host + "/", "ssh://git@" + host + ":" + port + "/"}
}

// strategy returns GIT_STRATEGY, or else the project's setting.
func (in *Input) strategy(vars *scope) job.Strategy {
	fallback := job.Clone
	if in.Payload.AllowGitFetch {
		fallback = job.Fetch
	}
	strategy := cmp.Or(job.Strategy(vars.get("GIT_STRATEGY")), fallback)
	if !slices.Contains([]job.Strategy{job.Fetch, job.Clone, job.None, job.Empty}, strategy) {
		vars.warnf("Ignoring GIT_STRATEGY=%q: expected fetch, clone, none or empty", strategy)
		return fallback
	}
	return strategy
}

// hook returns the script of one of the job's hooks, or nil.
func (in *Input) hook(name string) []string {
	for _, hook := range in.Payload.Hooks {
		if hook.Name == name {
			return hook.Script
		}
	}
	return nil
}

// submodules reads the GIT_SUBMODULE_* variables. The depth is the default for GIT_SUBMODULE_DEPTH.
func submodules(vars *scope, depth int) (job.Submodules, error) {
	switch strategy := vars.get("GIT_SUBMODULE_STRATEGY"); strategy {
	case "", "none":
		return job.Submodules{}, nil
	case "normal", "recursive":
		paths := strings.Fields(vars.get("GIT_SUBMODULE_PATHS"))
		if err := checkPathspecs(paths); err != nil {
			return job.Submodules{}, err
		}
		return job.Submodules{
			Enabled:     true,
			Recursive:   strategy == "recursive",
			Paths:       paths,
			Depth:       vars.number("GIT_SUBMODULE_DEPTH", depth),
			UpdateFlags: vars.flags("GIT_SUBMODULE_UPDATE_FLAGS"),
		}, nil
	default:
		return job.Submodules{}, job.Failf(gitlab.ConfigurationError, "GIT_SUBMODULE_STRATEGY=%q: expected none, normal or recursive", strategy)
	}
}

// emptyExclusion is a pathspec that excludes and names nothing, as when a space follows the prefix.
var emptyExclusion = regexp.MustCompile(`^:([!^]|\(exclude\))$`)

// checkPathspecs refuses what git would take as "exclude everything", and then check out no submodule.
func checkPathspecs(paths []string) error {
	if at := slices.IndexFunc(paths, emptyExclusion.MatchString); at >= 0 {
		return job.Failf(gitlab.ConfigurationError, "GIT_SUBMODULE_PATHS: invalid submodule pathspec %q: the path must follow with no space", paths[at])
	}
	return nil
}
