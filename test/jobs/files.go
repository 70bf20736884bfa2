package jobs

import (
	"bytes"
	"compress/gzip"
	"io"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func artifacts(t *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/artifacts", map[string]string{"tracked": "old", "source": "", ".gitignore": "*.log"})
	build := r.Enqueue(gitlabsim.Spec{
		Name: "build", Project: project,
		Script: []string{
			"mkdir -p dist/empty; echo 'echo tool-ran' > dist/tool; chmod +x dist/tool; ln -s tool dist/link; touch dist/tool.map",
			"printf new > tracked; printf ignored > build.log",
			"printf '<a/>' > dist/a.xml; printf '<b/>' > dist/b.xml; printf '[]' > dist/quality.json",
		},
		Artifacts: []gitlab.Artifact{
			{Name: "$CI_JOB_NAME", Paths: []string{"dist/", "tracked", "missing", "../outside"}, Exclude: []string{"**/*.{map,xml,json}"}, Untracked: true},
			{Type: "junit", Format: "gzip", Paths: []string{"dist/*.xml"}, When: gitlab.Always},
			{Type: "codequality", Format: "raw", Paths: []string{"dist/quality.json"}, When: gitlab.Always},
			{Type: "dotenv", Format: "gzip", Paths: []string{"absent.env"}, When: gitlab.Always},
		},
	})
	use := r.Enqueue(gitlabsim.Spec{
		Project: project, Needs: []*gitlabsim.Job{build.Job},
		Script: []string{"dist/link", `echo "tracked=$(cat tracked) link=$(readlink dist/link)"`, "rmdir dist/empty; echo >> dist/tool"},
	})

	got := build.Expect(rig.Want{Once: []string{"Uploaded build.zip", "missing: no matching files", "outside the project folder", "No files to upload"}})
	expectArchive(t, got, map[string]string{"dist/tool": "echo tool-ran\n", "dist/link": "tool", "tracked": "new", "build.log": "ignored"})
	members, err := gzip.NewReader(bytes.NewReader(got.Artifacts["junit"]))
	must(t, err)
	junit, err := io.ReadAll(members)
	must(t, err)
	if quality := got.Artifacts["codequality"]; string(junit) != "<a/><b/>" || string(quality) != "[]" || len(got.Artifacts) != 3 {
		t.Errorf("%d uploads, with junit %q and codequality %q", len(got.Artifacts), junit, quality)
	}
	use.Expect(rig.Want{Lines: []string{"tool-ran", "tracked=new link=tool"}})

	r.Enqueue(gitlabsim.Spec{Variables: noCheckout(), Script: []string{"echo unreachable"}, Edit: func(payload *gitlab.Payload) {
		payload.Dependencies = []gitlab.Dependency{{ID: 1, Name: "expired", ArtifactsFile: gitlab.ArtifactsFile{Filename: "artifacts.zip"}}}
	}}).Expect(rig.Want{
		State: gitlab.Failed, Reason: gitlab.ScriptFailure,
		Once: []string{"downloading the artifacts of expired", "404 Not Found"}, Lacks: []string{"unreachable"},
	})
}

func localCache(_ *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/cache", map[string]string{"file": ""})
	for _, step := range []struct {
		cache        gitlab.Cache
		finds, saves string
		fails        bool
	}{
		{cache: gitlab.Cache{Key: "deps/$CI_JOB_NAME"}, saves: "first"},
		{cache: gitlab.Cache{Key: "deps/job", Policy: "pull"}, finds: "first", saves: "pulled"},
		{cache: gitlab.Cache{Key: "deps/job"}, finds: "first", saves: "failed", fails: true},
		{cache: gitlab.Cache{Key: "branch", FallbackKeys: []string{"none", "deps/job"}, When: gitlab.Always}, finds: "first", saves: "second", fails: true},
		{cache: gitlab.Cache{Key: "branch", FallbackKeys: []string{"deps/job"}}, finds: "second"},
		{cache: gitlab.Cache{Key: "branch", Policy: "push"}},
	} {
		step.cache.Paths = []string{"vendor"}
		spec := gitlabsim.Spec{
			Project: project, Cache: []gitlab.Cache{step.cache}, Variables: noCheckout("CACHE_COMPRESSION_FORMAT", "tarzstd"),
			Script: []string{`echo "found=$(cat vendor/file)"`, "mkdir -p vendor; echo " + step.saves + " > vendor/file"},
		}
		want := rig.Want{Lines: []string{"found=" + step.finds}, Lacks: []string{"WARNING"}}
		if step.fails {
			spec.Script, want.State = append(spec.Script, "false"), gitlab.Failed
		}
		r.Enqueue(spec).Expect(want)
	}
}
