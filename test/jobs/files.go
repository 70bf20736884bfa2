package jobs

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var fileCases = []jobCase{
	{"artifacts and reports go up, and down to the next job", everywhere, artifacts},
	{"a local cache is saved and restored", withDisk, localCache},
	{"a cache is saved only if it has changed", withDisk, unchangedCache},
	{"a cache is the same whatever the last job has left in the folder", withDisk, cacheOverLeftovers},
	{"any file name, mode and time passes from job to job", everywhere, awkwardArtifacts},
	{"an archive can say how it was made", everywhere, provenance},
	{"paths and names are expanded as a shell would", everywhere, expandedArtifacts},
	{"cache paths are expanded as a shell would", withDisk, expandedCache},
	{"a link is followed if it ends inside the project", everywhere, linkedArtifacts},
	{"a damaged local cache is removed and replaced", hostOnly, damagedLocalCache},
}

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
		want := rig.Want{Lines: []string{"found=" + step.finds}, Lacks: []string{"The cache could not", "The cache was not"}}
		if step.fails {
			spec.Script, want.State = append(spec.Script, "false"), gitlab.Failed
		}
		r.Enqueue(spec).Expect(want)
	}
}

func unchangedCache(_ *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/unchanged", map[string]string{"file": ""})
	for _, step := range [][2]string{
		{"mkdir -p vendor/empty; echo one > vendor/file; ln -s file vendor/link", "Created cache"},
		{"cat vendor/link", "The cache is unchanged"},
		{"echo two > vendor/file", "Created cache"},
		{"grep two vendor/file; rm vendor/link", "Created cache"},
		{"test ! -e vendor/link", "The cache is unchanged"},
	} {
		r.Enqueue(gitlabsim.Spec{Project: project, Cache: []gitlab.Cache{{Key: "deps", Paths: []string{"vendor"}}}, Script: []string{step[0]}}).
			Expect(rig.Want{Once: []string{step[1]}})
	}
}

func cacheOverLeftovers(_ *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/leftovers", map[string]string{"vendor/tracked": "from-git\n"})
	const list = `echo "found=$(find vendor tools -type f | sort | xargs grep -aH . | grep -v ballast | xargs)"`
	const saved = "found=tools/a:one tools/ro/b:two vendor/tracked:edited"
	for _, step := range []struct{ policy, finds, script string }{
		{"pull-push", "found=vendor/tracked:from-git", "mkdir -p tools/ro; seq 99999 > tools/ballast; echo one > tools/a; echo two > tools/ro/b; echo edited > vendor/tracked"},
		// The same size and time, and other content.
		{"pull", saved, "cp -p tools/a was; echo 111 > tools/a; touch -r was tools/a; echo extra > tools/extra; rm tools/ro/b vendor/tracked; chmod 555 tools/ro"},
		{"pull-push", saved, "cp -p tools/a was; echo uno > tools/a; touch -r was tools/a; rm -r tools/ro"},
		{"pull", "found=tools/a:uno vendor/tracked:edited", "true"},
	} {
		r.Enqueue(gitlabsim.Spec{
			Project: project, Script: []string{"mkdir -p tools", list, step.script},
			Cache: []gitlab.Cache{{Key: "leftovers", Paths: []string{"vendor", "tools"}, Policy: step.policy}},
		}).Expect(rig.Want{Lines: []string{step.finds}, Lacks: []string{"The cache could not", "The cache was not"}})
	}
}

func awkwardArtifacts(_ *testing.T, r *rig.Rig) {
	const names = `'a b' '-rf' 'é☃' $'new\nline' $'latin\xe9' 'back\slash' '*' '$HOME'`
	first := r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout(), Artifacts: []gitlab.Artifact{{Paths: []string{"out"}}},
		Script: []string{"mkdir out; cd out", "for name in " + names + `; do printf %s "$name" > "./$name"; done`, "chmod 751 'a b'; touch -d @1500000000 'a b'"},
	})
	r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout(), Needs: []*gitlabsim.Job{first.Job},
		Script: []string{"cd out", "for name in " + names + `; do test "$(cat "./$name")" = "$name"; done`, "stat -c '%a %Y' 'a b'"},
	}).Expect(rig.Want{Lines: []string{"751 1500000000"}})
}

func provenance(t *testing.T, r *rig.Rig) {
	first := r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout("RUNNER_GENERATE_ARTIFACTS_METADATA", "true", "PRIVATE", "not-for-the-statement"),
		Script:    []string{"echo built > app; sha256sum app"}, Artifacts: []gitlab.Artifact{{Name: "release", Paths: []string{"app"}}},
	})
	reader := r.Enqueue(gitlabsim.Spec{Variables: noCheckout(), Needs: []*gitlabsim.Job{first.Job}, Script: []string{"cat release-metadata.json"}})
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte("built\n")))
	printed(t, first.Expect(rig.Want{}), digest)
	reader.Expect(rig.Want{Once: []string{digest, "slsa.dev/provenance/v1", `"PRIVATE"`}, Lacks: []string{"not-for-the-statement"}})
}

func expandedArtifacts(t *testing.T, r *rig.Rig) {
	got := r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout("V", "v1.2", "A", "xaxs", "SHA", "0123456789abcdef"),
		Script: []string{
			`mkdir dist out; touch .env dist/app dist/app.map out/a out/b pkg-1.2.tgz xax yays here later inherited '$V' '[id].js'`,
			`echo LATER=later >> "$GITLAB_ENV"`,
		},
		Artifacts: []gitlab.Artifact{{
			Name: "app-${SHA:0:8}",
			Paths: []string{
				"./${OUT:-dist}", "out/${X:-a}", "pkg-${V#v}.tgz", "${A%s}", "${A//x/y}", "$PWD/here", "$LATER", "${PATH:+inherited}", `\$V`, `\[id\].js`,
				"./${UNSET:?}", "./$(echo out)", "./${V", "$(echo dist)/..",
			},
			Exclude: []string{"**/*.${MAPS:-map}"},
		}},
	}).Expect(rig.Want{Once: []string{"Uploaded app-01234567.zip", "./${UNSET:?}: cannot be expanded", "./$(echo out): cannot be expanded", "./${V: cannot be expanded"}})
	expectArchive(t, got, map[string]string{
		"dist/app": "", "out/a": "", "pkg-1.2.tgz": "", "xax": "", "yays": "", "here": "", "later": "", "inherited": "", "$V": "", "[id].js": "",
	})
}

func expandedCache(_ *testing.T, r *rig.Rig) {
	project := addProject(r, "jobs/expanded", map[string]string{"file": ""})
	for _, script := range []string{"mkdir vendor; touch vendor/kept .env", "test -e vendor/kept; test ! -e .env"} {
		r.Enqueue(gitlabsim.Spec{Project: project, Cache: []gitlab.Cache{{Key: "deps", Paths: []string{"./${DEPS:-vendor}"}}}, Script: []string{script}}).
			Expect(rig.Want{})
	}
}

func linkedArtifacts(t *testing.T, r *rig.Rig) {
	got := r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout("RUNNER_GENERATE_ARTIFACTS_METADATA", "true"),
		Script: []string{
			`mkdir -p .bazel/logs/unit; printf passed > .bazel/logs/unit/test.xml; ln -s "$PWD/.bazel/logs" bazel-testlogs`,
			`ln -s "../${PWD##*/}/.bazel" back; ln -s "$CI_PROJECT_DIR.tmp" away; ln -s loop loop`,
		},
		Artifacts: []gitlab.Artifact{{Paths: []string{"bazel-testlogs/**/test.xml", "back/logs/*/*.xml", "away/*", "loop/*"}}},
	})
	got.Expect(rig.Want{Once: []string{`the link "away" leads out of the project folder, and is not followed`}})
	next := r.Enqueue(gitlabsim.Spec{
		Variables: noCheckout(), Needs: []*gitlabsim.Job{got.Job},
		Script:    []string{"grep bazel-testlogs/unit/test.xml artifacts-metadata.json; rm artifacts-metadata.json"},
		Artifacts: []gitlab.Artifact{{Paths: []string{"."}}},
	})
	expectArchive(t, next.Expect(rig.Want{}), map[string]string{"bazel-testlogs/unit/test.xml": "passed", "back/logs/unit/test.xml": "passed"})
}

func damagedLocalCache(t *testing.T, r *rig.Rig) {
	spec := gitlabsim.Spec{
		Project: addProject(r, "jobs/damaged-cache", map[string]string{"file": ""}), Cache: []gitlab.Cache{{Key: "to-be-damaged", Paths: []string{"vendor"}}},
		Script: []string{`echo "found=$(ls vendor | xargs)"`, "mkdir -p vendor; for n in 1 2 3; do head -c 500000 /dev/urandom > vendor/$n; done"},
	}
	r.Enqueue(spec).Expect(rig.Want{Lines: []string{"found="}})
	// Other jobs come and go meanwhile, so a folder that cannot be read is passed over.
	must(t, filepath.WalkDir(r.Dir, func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Base(filepath.Dir(path)) == "to-be-damaged" {
			return os.Truncate(path, 1_200_000)
		}
		return nil
	}))
	r.Enqueue(spec).Expect(rig.Want{Lines: []string{"found="}, Once: []string{"The cache could not be restored", "Created cache"}})
	r.Enqueue(spec).Expect(rig.Want{Lines: []string{"found=1 2 3"}})
}
