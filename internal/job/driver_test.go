package job

import (
	"encoding/json"
	"strings"
	"testing"
)

func pendingPlan(projectDir string) *Plan {
	object := CacheObject{File: PendingCacheDir + "/base", Delta: &CacheObject{File: PendingCacheDir + "/delta"}}
	return &Plan{
		ProjectDir:  projectDir,
		TempDir:     projectDir + ".tmp",
		ArchivesDir: PendingBuildsDir + "/@archives",
		Variables:   []Variable{{Key: "GOPATH", Value: projectDir + "/go"}},
		Source:      Source{CleanFlags: []string{"-e", projectDir}},
		Caches:      []Cache{{Restore: []CacheObject{object}, Save: &object}},
		Driver:      &Driver{OwnSubfolder: "token/3", Services: projectDir},
	}
}

func TestADriversFoldersAreFilledIn(t *testing.T) {
	for _, c := range []struct {
		planned string
		folders Folders
		want    string
	}{
		{PendingProjectsDir + "/g/app", Folders{Builds: "/b/", Cache: "/c"}, "/b/g/app"},
		{PendingProjectsDir + "/g/app", Folders{Builds: "/b", Cache: "/c", Shared: true}, "/b/token/3/g/app"},
		{PendingBuildsDir + "/g/app", Folders{Builds: "/b", Cache: "/c", Shared: true}, "/b/g/app"},
		{PendingProjectsDir + "/app", Folders{Builds: "/", Cache: "/c"}, "/app"},
		{PendingProjectsDir + "/app", Folders{Builds: ".", Cache: "."}, "./app"},
		{"/b/written/out", Folders{Builds: "/b", Cache: "/c"}, "/b/written/out"},
	} {
		pending := pendingPlan(c.planned)
		before, _ := json.Marshal(pending)
		plan, err := pending.InFolders(c.folders)
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		if plan.ProjectDir != c.want || plan.Variables[0].Value != c.want+"/go" {
			t.Errorf("%+v: the job is in %s, with %v", c, plan.ProjectDir, plan.Variables)
		}
		if encoded, _ := json.Marshal(plan); strings.Contains(string(encoded), "@berth-") {
			t.Errorf("%+v: a folder is still pending in %s", c, encoded)
		}
		if after, _ := json.Marshal(pending); string(after) != string(before) {
			t.Errorf("%+v: the plan for the next attempt has changed", c)
		}
	}
}

func TestADriversFoldersThatAreRefused(t *testing.T) {
	for want, folders := range map[string]Folders{
		"needs builds_dir":                {Cache: "/c"},
		"needs cache_dir":                 {Builds: "/b"},
		"not inside the builds folder /b": {Builds: "/b", Cache: "/c"},
	} {
		if _, err := pendingPlan("/bin/app").InFolders(folders); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
