//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/test/rig"
)

const (
	nodeIP     = "10.99.0.1"
	apiServer  = "https://" + nodeIP + ":6443"
	agentImage = "testbed.local/berth:1"
	toolsImage = "testbed.local/tools:1"
	busybox    = "testbed.local/busybox:1"
	berthRole  = "../../deploy/rbac/role.yaml"
)

var testbedDir = cmp.Or(os.Getenv("TESTBED_DIR"), "/var/tmp/testbed")

// cluster is a rig whose managers run jobs in a namespace of their own, as a ServiceAccount with one Role.
type cluster struct {
	*rig.Rig
	namespace, token string
	auditOffset      int64
}

type clusterOptions struct {
	// role is a file with a Role named berth. It is the project's own if empty.
	role   string
	gitlab gitlabsim.Options
}

func newCluster(t *testing.T) *cluster { return newClusterWith(t, clusterOptions{}) }

func newClusterWith(t *testing.T, options clusterOptions) *cluster {
	t.Helper()
	options.gitlab.Listen = cmp.Or(options.gitlab.Listen, nodeIP+":0")
	options.gitlab.LongPoll = 50 * time.Second
	c := &cluster{Rig: rig.New(t, options.gitlab), namespace: uniqueName("e2e"), auditOffset: auditSize(t)}
	c.kubectl("create", "namespace", c.namespace)
	t.Cleanup(func() {
		c.checkCalls()
		c.kubectl("delete", "pods", "--all", "--grace-period=0", "--force", "--wait=false")
		c.kubectl("delete", "namespace", c.namespace, "--wait=false")
	})
	role, err := os.ReadFile(cmp.Or(options.role, berthRole))
	if err != nil {
		t.Fatal(err)
	}
	c.apply(string(role) + fmt.Sprintf(`
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: berth}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: berth},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth},
 subjects: [{kind: ServiceAccount, name: berth, namespace: %s}]}`, c.namespace))
	c.kubectl("wait", "--for=create", "serviceaccount/default")
	c.token = c.kubectl("create", "token", "berth", "--duration=2h")

	c.Executor = "kubernetes"
	c.Table = fmt.Sprintf("namespace = %q\nimage = %q\npull_policy = \"if-not-present\"", c.namespace, toolsImage)
	c.Env = []string{"KUBECONFIG=" + filepath.Join(c.Dir, "kubeconfig"), "BERTH_AGENT_IMAGE=" + agentImage}
	c.useServer(apiServer)
	return c
}

func uniqueName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

func (c *cluster) with(t *testing.T) *cluster {
	copied := *c
	copied.Rig = c.With(t)
	return &copied
}

// useServer points the managers that start from now on at that address.
func (c *cluster) useServer(address string) {
	c.T.Helper()
	kubeconfig := fmt.Sprintf(`---
{apiVersion: v1, kind: Config, current-context: e2e,
 clusters: [{name: e2e, cluster: {server: %q, certificate-authority: %s/ca.crt}}],
 users: [{name: e2e, user: {token: %s}}],
 contexts: [{name: e2e, context: {cluster: e2e, user: e2e, namespace: %s}}]}`, address, testbedDir, c.token, c.namespace)
	if err := os.WriteFile(filepath.Join(c.Dir, "kubeconfig"), []byte(kubeconfig), 0o600); err != nil {
		c.T.Fatal(err)
	}
}

// tryKubectl acts as the cluster's administrator.
func (c *cluster) tryKubectl(stdin string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("kubectl", append([]string{"--namespace", c.namespace}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

// adminClient is for more requests than kubectl could make in time.
func adminClient(t *testing.T) *http.Client {
	t.Helper()
	settings, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		t.Fatal(err)
	}
	client, err := rest.HTTPClientFor(settings)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func (c *cluster) kubectlWith(stdin string, args ...string) string {
	c.T.Helper()
	output, err := c.tryKubectl(stdin, args...)
	if err != nil {
		c.T.Fatal(err)
	}
	return output
}

func (c *cluster) kubectl(args ...string) string {
	c.T.Helper()
	return c.kubectlWith("", args...)
}

// apply creates objects. The leading marker keeps kubectl from taking flow-style YAML for JSON.
func (c *cluster) apply(yaml string) {
	c.T.Helper()
	c.kubectlWith("---\n"+yaml, "create", "--validate=false", "-f", "-")
}

// applyGlobal creates objects that the namespace's deletion would not remove.
func (c *cluster) applyGlobal(yaml string) {
	c.T.Helper()
	c.apply(yaml)
	c.T.Cleanup(func() { c.kubectlWith("---\n"+yaml, "delete", "--ignore-not-found", "--wait=false", "-f", "-") })
}

// grantEverywhere gives the managers the project's Role in all namespaces, and any further rules.
func (c *cluster) grantEverywhere(rules string) {
	c.T.Helper()
	role, err := os.ReadFile(berthRole)
	if err != nil {
		c.T.Fatal(err)
	}
	c.applyGlobal(strings.NewReplacer("kind: Role", "kind: ClusterRole", "name: berth", "name: "+c.namespace).Replace(string(role)) + rules + fmt.Sprintf(`
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s},
 subjects: [{kind: ServiceAccount, name: berth, namespace: %[1]s}]}`, c.namespace))
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func (c *cluster) pods(args ...string) []corev1.Pod {
	c.T.Helper()
	var list corev1.PodList
	if err := json.Unmarshal([]byte(c.kubectl(append([]string{"get", "pods", "-o", "json"}, args...)...)), &list); err != nil {
		c.T.Fatal(err)
	}
	return list.Items
}

// podOf waits for the job's pod.
func (c *cluster) podOf(j rig.Job) corev1.Pod {
	c.T.Helper()
	var found []corev1.Pod
	c.eventually("the job's pod", func() bool {
		found = c.pods("--all-namespaces", "-l", fmt.Sprintf("berth-ci.github.io/job=%d,berth-ci.github.io/runner=%s", j.ID(), c.owner()))
		return len(found) > 0
	})
	return found[0]
}

// eventually is for conditions that cost a kubectl each time.
func (c *cluster) eventually(what string, holds func() bool) {
	c.T.Helper()
	rig.Eventually(c.T, what, func() bool {
		if holds() {
			return true
		}
		time.Sleep(500 * time.Millisecond)
		return false
	})
}

// installCRDs applies them, and waits until they are served.
// Both steps are repeated: another test may be creating them, and `kubectl wait` fails on a CRD that has no conditions yet.
func (c *cluster) installCRDs() {
	c.T.Helper()
	c.eventually("the CRDs", func() bool {
		_, err := c.tryKubectl("", "apply", "-f", "../../deploy/crds")
		if err == nil {
			_, err = c.tryKubectl("", "wait", "--for=condition=Established", "-f", "../../deploy/crds")
		}
		if err != nil {
			c.T.Log(err)
		}
		return err == nil
	})
}

// expectNo waits until the namespace has no object of those kinds.
func (c *cluster) expectNo(kinds string) {
	c.T.Helper()
	c.eventually("no "+kinds+" to be left", func() bool { return c.kubectl("get", kinds, "-o", "name") == "" })
}

func (c *cluster) deleteByForce(pod string) {
	c.T.Helper()
	c.kubectl("delete", "pod", pod, "--grace-period=0", "--force", "--wait=false")
}

func (c *cluster) owner() job.Owner { return job.NewOwner(c.GitLab.URL(), c.Runner.ID) }
