package jobpod

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/gitlab"
)

const volumes = "[runners.kubernetes.volumes]\n"

func TestFoldersFollowTheVolumes(t *testing.T) {
	const own = "/builds/group/project"
	for _, c := range []struct{ name, entry, volume, projectDir, cacheDir string }{
		{"by default nothing lasts", "", "repo", own, ""},
		{"an empty_dir replaces repo", volumes + "empty_dir = [{name = 'ram', mount_path = '/builds/'}]", "ram", own, ""},
		{"jobs get a folder each on a claim", volumes + "pvc = [{name = 'a', mount_path = '$CI_BUILDS_DIR'}]", "a", "/builds/" + gitlab.ShortToken("glrt-abcdefghijkl") + "/0/group/project", ""},
		{"a claim keeps caches", volumes + "pvc = [{name = 'a', mount_path = '/cache'}]", "repo", own, "/cache"},
		{"so does one above cache_dir", "cache_dir = '/data/ci'\n" + volumes + "pvc = [{name = 'a', mount_path = '/data'}]", "repo", own, "/data/ci"},
		{"one below it does not", volumes + "pvc = [{name = 'a', mount_path = '/cache/maven'}]", "repo", own, ""},
		{"nor does a read-only one", volumes + "pvc = [{name = 'a', mount_path = '/cache', read_only = true}]", "repo", own, ""},
		{"nor does scratch space", volumes + "empty_dir = [{name = 'a', mount_path = '/cache'}]", "repo", own, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			template, err := NewTemplate(load(t, c.entry), agentImage)
			if err != nil {
				t.Fatal(err)
			}
			plan, objects := mustBuild(t, c.entry, jobWith())
			spec := objects.Pod.Spec
			equal(t, []string{mountAt(&spec.Containers[0], "/builds").Name, plan.ProjectDir, template.ExecutorInfo().CacheDir}, []string{c.volume, c.projectDir, c.cacheDir})
			equal(t, slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == RepoVolume }), c.volume == RepoVolume)
		})
	}
}

func TestVariablesCannotLeadOutOfAVolumesFolder(t *testing.T) {
	const hostPath = volumes + "host_path = [{name = 'a', host_path = '/srv/$X', mount_path = '/data/$Y', sub_path = '$CI_PROJECT_PATH/$X'}]"
	_, objects := mustBuild(t, hostPath, jobWith("X=a/b", "Y=c", "CI_PROJECT_PATH=their/project"))
	equal(t, objects.Pod.Spec.Volumes[1].HostPath.Path, "/srv/$X")
	equal(t, objects.Pod.Spec.Containers[0].VolumeMounts[1], corev1.VolumeMount{Name: "a", MountPath: "/data/c", SubPath: "group/project/a/b"})

	for _, c := range []struct{ name, entry, x, want string }{
		{"by climbing", hostPath, "../..", "may not climb"},
		{"by being empty", hostPath, "", "names no folder"},
		{"by being a dot", hostPath, "./", "names no folder"},
		{"by showing a secret", hostPath, "$SECRET", "masked value"},
		{"by being absolute", volumes + "pvc = [{name = 'a', mount_path = '/a', sub_path = '$X'}]", "/etc", "not a relative path"},
		{"by covering the agent", volumes + "pvc = [{name = 'a', mount_path = '/$X'}]", "berth/agent", "the agent needs"},
		{"by covering the checkout", volumes + "pvc = [{name = 'a', mount_path = '/$X'}]", "builds", "another volume is mounted"},
		{"by naming the plan's volume", volumes + "pvc = [{name = '$X', mount_path = '/a'}]", PlanVolume, "the agent has a volume"},
		{"by naming no claim", volumes + "pvc = [{name = 'a-$X', mount_path = '/a'}]", "B/c", "name comes to"},
	} {
		t.Run(c.name, func(t *testing.T) { mustFail(t, c.entry, jobWith("X="+c.x, "Y=c"), c.want) })
	}
}

func TestAVolumeMayBeMountedTwice(t *testing.T) {
	_, objects := mustBuild(t, volumes+"pvc = [{name = 'a', mount_path = '/a', sub_path = 'a'}, {name = 'a', mount_path = '/b', read_only = true}]", jobWith())
	equal(t, mapSlice(objects.Pod.Spec.Volumes, func(v corev1.Volume) string { return v.Name }), []string{RepoVolume, "a", SharedVolume, PlanVolume, NoticeVolume})
	equal(t, mountAt(&objects.Pod.Spec.Containers[1], "/b"), corev1.VolumeMount{Name: "a", MountPath: "/b", ReadOnly: true})
}

func TestVolumesThatClashFailTheConfig(t *testing.T) {
	mustRefuse(t, volumes+"pvc = [{name = 'a', mount_path = '/a'}]\nsecret = [{name = 'a', mount_path = '/b'}]", "a different volume has that name")
	mustRefuse(t, volumes+"pvc = [{name = 'a', mount_path = '/a'}, {name = 'b', mount_path = '/a/'}]", "another volume is mounted at /a")
	mustRefuse(t, volumes+"empty_dir = [{name = 'berth', mount_path = '/a'}]", "the agent has a volume")
}
