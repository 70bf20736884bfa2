package planner

import (
	"slices"
	"testing"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

func TestWhereACloneURLLeadsAndWhoGetsTheLogin(t *testing.T) {
	const gitLab, api = "https://gitlab.example.com", "https://api.example.com"
	for cloneURL, want := range map[string]struct {
		url, sshGoesTo string
		servers        []string
	}{
		"":                         {gitLab + "/group/app.git", gitLab + "/", []string{gitLab, api}},
		"mirror.example.com":       {gitLab + "/group/app.git", gitLab + "/", []string{gitLab, api}},
		"http://mirror:81/git/":    {"http://mirror:81/git/group/app.git", "http://mirror:81/git/", []string{"http://mirror:81", gitLab, api}},
		"https://me:secret@mirror": {"https://mirror/group/app.git", "https://mirror/", []string{"https://mirror", gitLab, api}},
		"ssh://mirror:2222":        {"ssh://git@mirror:2222/group/app.git", "", []string{gitLab, api}},
		"ssh://deploy@mirror":      {"ssh://deploy@mirror/group/app.git", "", []string{gitLab, api}},
	} {
		runner := config.Runner{CloneURL: cloneURL}
		runner.URL = api + "/"
		plan, err := Build(inputFor(runner, func(payload *gitlab.Payload) {
			payload.JobInfo.ProjectFullPath = "group/app"
			payload.Variables = []gitlab.Variable{{Key: "GIT_SUBMODULE_FORCE_HTTPS", Value: "true"}}
		}))
		if err != nil {
			t.Fatal(err)
		}
		if got := plan.Source; got.URL != want.url || got.Submodules.HTTPPrefix != want.sshGoesTo || !slices.Equal(got.Servers, want.servers) {
			t.Errorf("%q: got %s, %q and %q", cloneURL, got.URL, got.Submodules.HTTPPrefix, got.Servers)
		}
	}
}

func TestAnExclusionMustNameASubmodule(t *testing.T) {
	for paths, valid := range map[string]bool{":(exclude)a b": true, ":!a": true, ":(exclude) a": false, "b :! a": false, ":^": false} {
		_, err := buildFrom(t, `"variables":[{"key":"GIT_SUBMODULE_STRATEGY","value":"normal"},{"key":"GIT_SUBMODULE_PATHS","value":"`+paths+`"}]`)
		if (err == nil) != valid {
			t.Errorf("%q: %v", paths, err)
		}
	}
}

func TestTheFlagsForGitsRequests(t *testing.T) {
	type settings struct {
		proactiveAuth, bundleURIs bool
		correlationID             string
	}
	for variable, want := range map[string]settings{
		"OTHER=1":                            {false, true, "id-1"},
		"FF_USE_GIT_PROACTIVE_AUTH=true":     {true, true, "id-1"},
		"FF_USE_GIT_BUNDLE_URIS=false":       {false, false, "id-1"},
		"FF_USE_GITALY_CORRELATION_ID=false": {false, true, ""},
	} {
		source := mustBuild(t, withVariables(variable), func(in *Input) { in.Payload.RequestID = "id-1" }).Source
		if got := (settings{source.ProactiveAuth, source.BundleURIs, source.CorrelationID}); got != want {
			t.Errorf("%s: got %+v, want %+v", variable, got, want)
		}
	}
}
