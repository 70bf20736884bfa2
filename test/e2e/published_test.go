//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/version"
	"github.com/berth-ci/berth/test/jobs"
	"github.com/berth-ci/berth/test/rig"
)

// placeholderImage is the image's name in a release that was built without IMAGE.
const placeholderImage = "registry.example.com/berth"

// releaseFile returns a file that `make release` wrote.
func releaseFile(t *testing.T, suffix string) string {
	t.Helper()
	folder := os.Getenv("BERTH_RELEASE")
	if folder == "" {
		t.Skip("BERTH_RELEASE names no folder; run `make installs`")
	}
	return filepath.Join(folder, "berth-"+version.Release+suffix)
}

func TestPublishedImageAndChartRunJobs(t *testing.T) {
	manifests, err := os.ReadFile(releaseFile(t, "-operator.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	host, _ := privateImage(t)
	image, logins := host+"/ci/berth", t.TempDir()
	t.Setenv("DOCKER_CONFIG", logins)
	publish := func() ([]byte, error) {
		return exec.Command("../../bin/release", "publish", "-version", version.Release, "-folder", os.Getenv("BERTH_RELEASE"),
			"-image", image, "-chart", image+"/chart", "-plain-http").CombinedOutput()
	}
	if printed, err := publish(); err == nil || !strings.Contains(string(printed), "config.json") {
		t.Errorf("with no login: %v\n%s", err, printed)
	}
	writeFile(t, logins+"/config.json", dockerConfig(host, registryPassword))
	if printed, err := publish(); err != nil {
		t.Fatalf("%v\n%s", err, printed)
	}

	// GitLab has HTTPS here, since that takes most of the image's libraries.
	t.Run("chart", func(t *testing.T) {
		certificate, err := tls.LoadX509KeyPair(testbedDir+"/admin.crt", testbedDir+"/admin.key")
		if err != nil {
			t.Fatal(err)
		}
		c := newClusterWith(t, clusterOptions{gitlab: gitlabsim.Options{TLS: &tls.Config{Certificates: []tls.Certificate{certificate}}}})
		c.kubectl("create", "secret", "generic", "certs", "--from-file="+testbedDir+"/ca.crt")
		c.kubectl("create", "secret", "docker-registry", "registry", "--from-file=.dockerconfigjson="+logins+"/config.json")
		writeFile(t, c.Dir+"/values.yaml", fmt.Sprintf(`
gitlabUrl: %s
runnerToken: %s
certsSecretName: certs
image: {image: %q}
imagePullSecrets: [{name: registry}]
runners: {config: "[[runners]]\nkubernetes = {image = '%s', pull_policy = 'if-not-present'}"}
`, c.GitLab.URL(), c.Runner.Token, image, toolsImage))
		t.Cleanup(func() { command(t, "helm", "uninstall", "ci", "--namespace", c.namespace, "--ignore-not-found") })
		command(t, "helm", "install", "ci", "oci://"+image+"/chart", "--version", version.Release, "--plain-http",
			"--registry-config", logins+"/config.json", "--namespace", c.namespace, "--values", c.Dir+"/values.yaml")
		c.kubectl("rollout", "status", "deployment", "--timeout=2m")
		expectTheReleasesHelper(c.Rig)
	})

	// The node has the image by now, so the operator needs no login.
	t.Run("operator", func(t *testing.T) {
		c := newCluster(t)
		file := c.Dir + "/operator.yaml"
		writeFile(t, file, strings.ReplaceAll(string(manifests), placeholderImage, image))
		t.Cleanup(func() { command(t, "kubectl", "delete", "--ignore-not-found", "--timeout=2m", "-f", file) })
		command(t, "kubectl", "apply", "--server-side", "-f", file)
		c.eventually("the API to serve Runners", func() bool {
			_, err := c.tryKubectl("", "get", "runners")
			return err == nil
		})
		c.runner(fmt.Sprintf("executor_config: {image: %q, pull_policy: [if-not-present]}", toolsImage))
		t.Cleanup(func() { c.kubectl("delete", "runner", "ci", "--timeout=2m") })
		c.awaitReady("runner")
		expectTheReleasesHelper(c.Rig)
	})
}

// expectTheReleasesHelper runs a job whose checkout and hook need the image's programs.
func expectTheReleasesHelper(r *rig.Rig) {
	r.T.Helper()
	hook := gitlab.Step{Name: "pre_get_sources_script", Script: []string{"grep ^ID= /etc/os-release", "git lfs version | cut -d/ -f1"}}
	r.Enqueue(gitlabsim.Spec{
		Script: []string{"cat README.md"},
		Edit:   func(payload *gitlab.Payload) { payload.Hooks = []gitlab.Step{hook} },
	}).Expect(rig.Want{Lines: []string{"ID=debian", "git-lfs", "hello"}})
}

func TestPublishedImageLoadsAndPassesTheJobCases(t *testing.T) {
	archive := releaseFile(t, "-image.tar")
	command(t, "ctr", "-a", testbedDir+"/containerd.sock", "-n", "k8s.io", "images", "import", archive)
	expectText(t, command(t, "ctr", "-a", testbedDir+"/containerd.sock", "-n", "k8s.io", "images", "list", "-q"), placeholderImage+":"+version.Release)

	e := newEngine(t)
	e.docker("load", "--input", archive)
	image := placeholderImage + ":" + version.Release + "-" + runtime.GOARCH
	expectText(t, e.docker("run", "--rm", "--pull=never", image, "--version"), "berth "+version.Release)
	e.Env = append(e.Env, "BERTH_AGENT_IMAGE="+image)
	e.Start(jobs.Config())
	expectTheReleasesHelper(e.Rig)
	jobs.Run(t, e.Rig)
}
