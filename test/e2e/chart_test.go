//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/version"
	"github.com/berth-ci/berth/test/rig"
)

const chart = "../../deploy/charts/berth"

func tryHelm(values string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("helm", append(args, "ci", chart, "--values", "-")...)
	cmd.Stdin, cmd.Stderr = strings.NewReader("image: {registry: testbed.local, image: berth, tag: 1}\n"+values), &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("helm: %w\n%s", err, &stderr)
	}
	return string(output), err
}

// helm installs or upgrades the release ci, and waits until it is ready.
func (c *cluster) helm(values string, args ...string) {
	c.T.Helper()
	c.T.Cleanup(func() {
		if c.T.Failed() {
			log, _ := c.tryKubectl("", "logs", "-l", "app.kubernetes.io/name=berth", "--tail=60")
			c.T.Log(log)
		}
		command(c.T, "helm", "uninstall", "ci", "--namespace", c.namespace, "--ignore-not-found")
	})
	if _, err := tryHelm(values, append([]string{"upgrade", "--install", "--namespace", c.namespace}, args...)...); err != nil {
		c.T.Fatal(err)
	}
	c.kubectl("rollout", "status", "deployment", "--timeout=2m")
}

func TestTheChartRunsJobsAndAnUpgradeLosesNone(t *testing.T) {
	t.Parallel()
	c, builds := newCluster(t), newCluster(t)
	c.kubectl("label", "namespace", c.namespace, "pod-security.kubernetes.io/enforce=restricted")
	c.kubectl("create", "secret", "generic", "certs", "--from-file=other.crt="+testbedDir+"/ca.crt")
	values := fmt.Sprintf(`
gitlabUrl: %s
certsSecretName: certs
resourceQuota: {hard: {pods: 5}}
runners:
  config: |
    [[runners]]
    kubernetes = {image = %q, pull_policy = "never", namespace = %q, warm_pods = 1}
shards:
  - {name: pods, runnerToken: %s, priorityClass: {value: 10}, resourceQuota: {hard: {pods: 1}}}
`, c.GitLab.URL(), toolsImage, builds.namespace, c.Runner.Token)
	c.helm(values)
	builds.eventually("a warm pod", func() bool { return len(builds.pods("-l", "berth-ci.github.io/warm-shape")) == 1 })
	d, first := newDoor(c.Rig), c.managerPods("app.kubernetes.io/name=berth")
	job := d.job().AwaitLine("started")
	queued := c.Script(`echo "got $TZ"`)
	expectQueued(t, queued, "the shard's quota was full")
	expectText(t, c.kubectl("exec", first, "--", "sh", "-c", "ls /etc/gitlab-runner/certs; berth status 127.0.0.1:9252"), "other.crt", "pods")
	c.expectCommandsInPod(first)

	c.helm(strings.Replace(values, "[[runners]]", "[[runners]]\n    environment = ['TZ=new']", 1))
	c.eventually("the first manager to go", func() bool {
		c.GitLab.EndLongPolls()
		return !strings.Contains(c.kubectl("get", "pods", "-o", "name"), first)
	})
	d.finish(job)
	queued.Expect(rig.Want{Lines: []string{"got new"}})
	builds.expectNo("secrets")
	builds.eventually("only a warm pod to be left", func() bool { return len(builds.pods("-l", "berth-ci.github.io/job")) == 0 })
}

// The provider's program in the pod asks a server of the test's, as it would ask a cloud.
func TestTheChartRunsAShardOfMachines(t *testing.T) {
	t.Parallel()
	c, projects := newCluster(t), map[string]*group{"/1": newGroup(t, "instance"), "/2": newGroup(t, "instance")}
	command(t, "cp", projects["/1"].dir+"/key.pub", projects["/2"].dir)
	listener, err := net.Listen("tcp", nodeIP+":0")
	if err != nil {
		t.Fatal(err)
	}
	cloud := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		args, _ := io.ReadAll(r.Body)
		g := projects[r.URL.Path]
		cmd := exec.Command(g.program, strings.Fields(string(args))...)
		cmd.Env, cmd.Stdout = append(os.Environ(), "MACHINES="+g.dir), w
		if cmd.Run() != nil {
			panic(http.ErrAbortHandler)
		}
	})}
	go func() { _ = cloud.Serve(listener) }()
	t.Cleanup(func() { _ = cloud.Close() })
	for project := range projects {
		writeFile(t, c.Dir+"/cloud"+project, fmt.Sprintf("#!/bin/sh\nexec wget -q -O - --post-data \"$*\" http://%s%s", listener.Addr(), project))
	}
	c.kubectl("create", "secret", "generic", "cloud", "--from-file="+c.Dir+"/cloud", "--from-file="+projects["/1"].dir+"/key", "--from-literal=runner-token="+c.Runner.Token)
	c.helm(fmt.Sprintf(`
gitlabUrl: %s
concurrent: 1
volumes: [{name: cloud, secret: {secretName: cloud, defaultMode: 0550}}]
volumeMounts: [{name: cloud, mountPath: /cloud}]
shards:
  - name: vms
    projectCount: 2
    runners:
      secret: cloud
      config: |
        [[runners]]
        executor = "instance"
        [runners.autoscaler]
        plugin = "command"
        max_instances = 1
        plugin_config.program = "/cloud/${CELL}"
        connector_config.key_path = "/cloud/key"
`, c.GitLab.URL()))
	d := newDoor(c.Rig)
	first, second := d.job(), d.job()
	first.AwaitLine("started")
	second.AwaitLine("started")
	if first.Cells()[0] == second.Cells()[0] {
		t.Errorf("both jobs went to %s", first.Cells())
	}
	d.finish(first)
	d.finish(second)
}

func TestTheChartRendersSoundConfigs(t *testing.T) {
	t.Parallel()
	const values = `
concurrent: 100
useTini: false
kubeconfigSecrets: [far]
metrics: {serviceMonitor: {enabled: true}}
serviceAccount: {annotations: {iam.gke.io/gcp-service-account: ci@example.com}}
runners:
  cache: {secretName: bucket}
  config: |
    [[runners]]
      output_limit = 2000000
      environment = ['A="quoted" \ $B']
      cache = {Type = "s3", s3 = {BucketName = "{{ .Release.Namespace }}"}}
      [runners.kubernetes]
        pod_disruption_budget = true
shards:
  - {name: pods, runnerToken: glrt-secret, replicas: 0}
  - name: vms
    projectCount: 9
    runners:
      secret: vms
      config: |
        [[runners]]
          executor = "docker+machine"
          limit = 108
          docker.image = "alpine"
          machine = {MachineDriver = "google", MachineName = "ci-%s", MachineOptions = ["google-project=ci-${CELL}"]}`
	rendered, err := tryHelm(values, "template", "--namespace", "ci")
	if again, _ := tryHelm(values, "template", "--namespace", "ci"); err != nil || again != rendered {
		t.Fatalf("two renderings differ (%v)", err)
	}
	expectText(t, rendered, "replicas: 0", "kind: ServiceMonitor", "kind: PersistentVolumeClaim", "poddisruptionbudgets", "/etc/berth/kubeconfigs/far", "ci@example.com")
	var got []string
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var object corev1.ConfigMap
		if yaml.Unmarshal([]byte(document), &object) != nil || object.Kind != "ConfigMap" {
			continue
		}
		read := config.Examine("config.toml", []byte(object.Data["config.toml"]), config.ExamineOptions{LookupEnv: func(name string) (string, bool) {
			value, set := map[string]string{"CI_SERVER_TOKEN": name, config.AgentImageVariable: name}[name]
			return value, set
		}})
		for _, finding := range read.Findings() {
			if finding.Severity != config.SeverityInfo {
				t.Errorf("%s: %v", object.Name, finding)
			}
		}
		places := read.Config.Runners[0].ResolvedCells()
		last := places[len(places)-1]
		got = append(got, fmt.Sprint(read.Config.Concurrent, len(places), last.Limit, last.OutputLimit, last.Environment, last.Machine.Options, last.Token, " ", last.Cache.S3.BucketName))
	}
	expectText(t, strings.Join(got, "\n"), `100 1 0 2000000 [A="quoted" \ $B] []CI_SERVER_TOKEN ci`,
		`900 9 108 2000000 [A="quoted" \ $B] [google-project=ci-9]CI_SERVER_TOKEN ci`)
	if strings.Contains(rendered, "glrt-secret") {
		t.Error("the token is outside its Secret")
	}
	if versions := regexp.MustCompile(`(?mi)^(app)?version: `+version.Release+`$`).FindAllString(command(t, "cat", filepath.Join(chart, "Chart.yaml")), -1); len(versions) != 2 {
		t.Errorf("the chart is not of release %s", version.Release)
	}
}

func TestTheChartRefusesWithTheCause(t *testing.T) {
	t.Parallel()
	const token = "runnerToken: glrt-a\n"
	for values, want := range map[string]string{
		"":                                   "needs a token of its own",
		"runnerRegistrationToken: GR1348941": "a registration token will not do",
		token + "shards: [{name: a}]":        "berth-a needs a token of its own",
		token + "persistence: {sise: 4Gi}":   "sise",
		token + "operator: {enabled: true}":  "not both",
		token + "image: {image: gitlab-org/gitlab-runner}":                                   "name a build of Berth",
		token + "runners: {config: 'a = '}":                                                  "runners.config of ci-berth: toml",
		token + `runners: {config: "[[runners]]\n[[runners]]"}`:                              "use shards",
		token + `runners: {config: "[[runners]]\nkubernetes.namespace_per_job = true"}`:      "rbac.clusterWideAccess",
		token + "runners: {configOverride: 'concurrent = 1'}":                                "needs a [[runners]] entry",
		token + "extraEnv: {KUBERNETES_NAMESPACE_PER_JOB: true}":                             "rbac.clusterWideAccess",
		token + "replicas: 2\nrunners: {executor: docker+machine}":                           "ReadWriteMany",
		"shards: [{name: a, runnerToken: glrt-a}, {name: a, runnerToken: glrt-b}]":           "two shards are named a",
		"shards: [{name: a, runnerToken: glrt-a, projectCount: 0}]":                          "projectCount",
		"shards: [{name: a, runnerToken: glrt-a, resourceQuota: {hard: {requests.cpu: 8}}}]": "give it a priorityClass.value",
	} {
		if _, err := tryHelm(values, "template"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v for:\n%s", want, err, values)
		}
	}
}
