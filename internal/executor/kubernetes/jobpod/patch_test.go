package jobpod

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func patchOf(kind, body string) string {
	return "[[runners.kubernetes.pod_spec]]\npatch_type = '" + kind + "'\npatch = '''" + body + "'''\n"
}

func mustWarn(t *testing.T, entry, want string) {
	t.Helper()
	template, err := NewTemplate(load(t, entry), agentImage)
	if err != nil {
		t.Fatal(err)
	}
	if got := template.Warnings(); len(got) != 1 || !strings.HasPrefix(got[0], settingsPrefix) || !strings.Contains(got[0], want) {
		t.Errorf("got %q, want one warning with %q", got, want)
	}
}

func TestPatchesThatWouldBreakJobsFailTheConfig(t *testing.T) {
	for _, c := range []struct{ name, kind, body, want string }{
		{"not YAML", "strategic", "a: [", "patch 1 is not YAML"},
		{"operations without their type", "strategic", "[]", `patch_type "json"`},
		{"a path that is not there", "json", `[{"op": "remove", "path": "/nothing"}]`, "does not apply"},
		{"a value of the wrong type", "merge", "hostNetwork: maybe", "does not leave a pod's spec"},
		{"restarts", "merge", "restartPolicy: Always", "restartPolicy"},
		{"restarts of one container", "strategic", "containers: [{name: helper, restartPolicy: OnFailure}]", "restart"},
		{"all containers replaced", "merge", "containers: [{name: build, image: a}]", `container "build"`},
		{"the helper removed", "json", `[{"op": "remove", "path": "/containers/1"}]`, `removes the container "helper"`},
		{"all volumes replaced", "merge", "volumes: []", `volume "berth"`},
		{"another command", "strategic", "containers: [{name: build, command: [bash]}]", "command"},
		{"the plan hidden", "strategic", "containers: [{name: helper, volumeMounts: [{name: repo, mountPath: /berth-plan}]}]", "mount at /berth-plan"},
		{"the outcome moved", "strategic", "containers: [{name: helper, terminationMessagePath: /a}]", "terminationMessagePath"},
		{"the checkout split", "strategic", "containers: [{name: build, volumeMounts: [{name: a, mountPath: /builds}]}]", "one volume at /builds"},
	} {
		t.Run(c.name, func(t *testing.T) { mustRefuse(t, patchOf(c.kind, c.body), c.want) })
	}
}

func TestThePartOfAPatchForInitPermissionsIsDropped(t *testing.T) {
	for kind, body := range map[string]string{
		"strategic": "{hostname: a, initContainers: [{name: init-permissions, resources: {limits: {cpu: 1}}}]}",
		"merge":     "{hostname: a, initContainers: [{name: init-permissions, image: b}]}",
		"json":      "[{op: add, path: /hostname, value: a}, {op: replace, path: /initContainers/0/image, value: b}]",
	} {
		t.Run(kind, func(t *testing.T) {
			entry := kubernetes + "helper_image = 'helper:1'\n" + patchOf(kind, body)
			mustWarn(t, entry, "init-permissions")
			_, objects := mustBuild(t, entry, jobWith())
			equal(t, objects.Pod.Spec.Hostname, "a")
			equal(t, names(objects.Pod.Spec.InitContainers), []string{InitName})
			equal(t, objects.Pod.Spec.InitContainers[0].Image, agentImage)
		})
	}
}

func TestAFieldThatPodsLackIsReported(t *testing.T) {
	mustWarn(t, patchOf("strategic", "spec: {hostname: a}")+patchOf("merge", "hostname: b"), `patch 1 has an unknown field "spec"`)
}

func TestOnlyTheConfigTurnsPatchesOff(t *testing.T) {
	patch := patchOf("merge", "hostname: a")
	_, objects := mustBuild(t, patch, jobWith(patchFlag+"=false"))
	equal(t, objects.Pod.Spec.Hostname, "a")
	for _, off := range []string{"feature_flags." + patchFlag + " = false\n", "environment = ['" + patchFlag + "=false']\n"} {
		mustWarn(t, off+patch, "no patch applies")
		_, objects = mustBuild(t, off+patch, jobWith(patchFlag+"=true"))
		equal(t, objects.Pod.Spec.Hostname, "")
	}
}

func TestAJSONPatchCanAppendAVariable(t *testing.T) {
	_, objects := mustBuild(t, patchOf("json", "[{op: add, path: /containers/0/env/-, value: {name: A, value: b}}]"), jobWith())
	equal(t, objects.Pod.Spec.Containers[1].Env, []corev1.EnvVar{{Name: "A", Value: "b"}})
}

func TestAPatchedHelperImageGetsTheAgent(t *testing.T) {
	_, objects := mustBuild(t, patchOf("strategic", "containers: [{name: helper, image: other, securityContext: {runAsUser: 7}}]"), jobWith())
	spec := objects.Pod.Spec
	equal(t, spec.Containers[0].Command[0], job.SharedAgent)
	equal(t, *findContainer(spec.InitContainers, InitName).SecurityContext.RunAsUser, 7)
}

func TestPatchesAndServices(t *testing.T) {
	withService := jobWith()
	withService.Services = []gitlab.Image{{Name: "postgres:17", Alias: "db"}}

	t.Run("a patch by name applies where there is such a service", func(t *testing.T) {
		entry := patchOf("strategic", "containers: [{name: db, workingDir: /a}]")
		mustWarn(t, entry, `"db" no image`)
		_, objects := mustBuild(t, entry, jobWith())
		equal(t, names(objects.Pod.Spec.Containers), []string{HelperName, BuildName})
		_, objects = mustBuild(t, entry, withService)
		equal(t, objects.Pod.Spec.Containers[2].WorkingDir, "/a")
	})
	t.Run("a patch by position fails only jobs without it", func(t *testing.T) {
		entry := patchOf("json", "[{op: add, path: /containers/2/workingDir, value: /a}]")
		mustWarn(t, entry, "too few services")
		mustFail(t, entry, jobWith(), "does not apply")
		_, objects := mustBuild(t, entry, withService)
		equal(t, objects.Pod.Spec.Containers[2].WorkingDir, "/a")
	})
	t.Run("a service cannot take a sidecar's name", func(t *testing.T) {
		_, objects := mustBuild(t, patchOf("strategic", "containers: [{name: db, image: proxy, securityContext: {privileged: true}}]"), withService)
		equal(t, findContainer(objects.Pod.Spec.Containers, "svc-0").SecurityContext.Privileged, nil)
		equal(t, findContainer(objects.Pod.Spec.Containers, "db").Env, nil)
	})
}
