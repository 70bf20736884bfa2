package config

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// fiveLines is an entry that the tables below are added to.
const fiveLines = "agent_image = 'berth:1'\n[[runners]]\nexecutor = 'kubernetes'\nurl = 'https://gitlab.example.com'\ntoken = 'glrt-x'\n"

func describeKubernetes(findings Findings) string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, fmt.Sprint(f.Severity, " ", f.Line-6, " ", strings.TrimPrefix(f.Key, "runners.kubernetes."), " ", f.Code))
	}
	return strings.Join(lines, "; ")
}

func TestKubernetesMistakesAreFoundOnTheirLine(t *testing.T) {
	const (
		nodes = "affinity.node_affinity.required_during_scheduling_ignored_during_execution.node_selector_terms"
		pods  = "affinity.pod_anti_affinity.preferred_during_scheduling_ignored_during_execution"
		build = "build_container_security_context"
	)
	for _, c := range []struct{ name, table, want string }{
		{"a ceiling is a quantity", "pod_cpu_limit_overwrite_max_allowed = 'lots'", "error 1 pod_cpu_limit_overwrite_max_allowed invalid-value"},
		{"a pattern that is a glob only warns", "namespace_overwrite_allowed = '*'", "warning 1 namespace_overwrite_allowed invalid-value"},
		{"a user's name allows nobody", "allowed_users = ['1000', 'ci']", "warning 1 allowed_users no-effect"},
		{"an id is not negative", "pod_security_context.supplemental_groups = [-1]", "error 1 pod_security_context.supplemental_groups invalid-value"},
		{"a profile has a known type", build + ".seccomp_profile.type = 'default'", "error 1 " + build + ".seccomp_profile.type invalid-value"},
		{"a local profile has a name", build + ".app_armor_profile.type = 'Localhost'", "error 1 " + build + ".app_armor_profile.localhost_profile missing"},
		{"proc_mount takes any letter case", build + ".proc_mount = 'UNMASKED'", ""},
		{"a conflict that all containers share is reported once", "privileged = true\nallow_privilege_escalation = false", "error 2 allow_privilege_escalation invalid-value"},
		{"one container may be privileged", "allow_privilege_escalation = false\n" + build + " = {privileged = true, allow_privilege_escalation = true}", ""},
		{"root is not non-root", "pod_security_context.run_as_non_root = true\n" + build + ".run_as_user = 0", "error 2 " + build + ".run_as_user invalid-value"},
		{"an operator is spelt as Kubernetes does", nodes + " = [{match_expressions = [{key = 'a', operator = 'in'}]}]", "error 1 " + nodes + ".match_expressions.operator invalid-value"},
		{"In needs values", nodes + " = [{match_expressions = [{key = 'a', operator = 'In'}]}]", "error 1 " + nodes + ".match_expressions.values missing"},
		{"a preference needs a weight and a topology", pods + " = [{}]", "error 1 " + pods + ".weight invalid-value; error 1 " + pods + ".pod_affinity_term.topology_key missing"},
		{"a selector is checked", pods + " = [{weight = 1, pod_affinity_term = {topology_key = 'a', label_selector.match_expressions = [{operator = 'Exists'}]}}]",
			"error 1 " + pods + ".pod_affinity_term.label_selector.match_expressions.key missing"},
		{"empty affinity tables are harmless", "[runners.kubernetes.affinity.node_affinity]", ""},
		{"a volume needs a path", "volumes.pvc = [{name = 'a-$CI_CONCURRENT_ID'}]", "error 1 volumes.pvc.mount_path missing"},
		{"a volume's name has no underscore", "volumes.empty_dir = [{name = 'a_b', mount_path = '/a'}]", "error 1 volumes.empty_dir.name invalid-value"},
		{"a medium has a capital", "volumes.empty_dir = [{name = 'a', mount_path = '/a', medium = 'memory'}]", "error 1 volumes.empty_dir.medium invalid-value"},
		{"a sub_path does not climb", "volumes.secret = [{name = 'a', mount_path = '/a', sub_path = '../b'}]", "error 1 volumes.secret.sub_path invalid-value"},
		{"a host path takes no variable", "volumes.host_path = [{name = 'a', mount_path = '/a', host_path = '/$X'}]", "warning 1 volumes.host_path.host_path no-effect"},
		{"NFS needs a server", "volumes.nfs = [{name = 'a', mount_path = '/a', path = '/'}]", "error 1 volumes.nfs.server missing"},
		{"a DNS policy has hyphens", "dns_policy = 'ClusterFirst'", "error 1 dns_policy invalid-value"},
		{"no DNS policy needs a server", "dns_policy = 'none'", "error 1 dns_policy invalid-value"},
		{"a host alias has an address", "host_aliases = [{ip = 'gitlab'}]", "error 1 host_aliases.ip invalid-value"},
		{"a hook needs a port", "container_lifecycle.pre_stop.http_get.path = '/'", "error 1 container_lifecycle.pre_stop.http_get.port invalid-value"},
		{"a hook has one action", "container_lifecycle.pre_stop = {exec.command = ['a'], http_get.port = 80}", "error 1 container_lifecycle.pre_stop invalid-value"},
		{"a patch has a known type", "pod_spec = [{patch = '{}', patch_type = 'yaml'}]", "error 1 pod_spec.patch_type invalid-value"},
		{"a patch has one source", "pod_spec = [{patch = '{}', patch_path = 'a'}]", "error 1 pod_spec.patch_path invalid-value"},
		{"an empty patch does nothing", "pod_spec = [{name = 'a'}]", "warning 1 pod_spec no-effect"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := describeKubernetes(findingsOf(Parse("config.toml", []byte(fiveLines+"[runners.kubernetes]\n"+c.table))))
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestPatchPathIsReadOnLoading(t *testing.T) {
	path := filepath.Join(t.TempDir(), "patch.yaml")
	text := []byte(fiveLines + "[runners.kubernetes]\npod_spec = [{patch_path = '" + path + "'}]")
	if got := describeKubernetes(findingsOf(Parse("config.toml", text))); got != "error 1 pod_spec.patch_path invalid-value" {
		t.Errorf("a config without the file: %s", got)
	}
	if got := describeKubernetes(findingsOf(ParseTemplate("config.toml", bytes.Replace(text, []byte("agent_image"), []byte("#"), 1)))); got != "warning 1 pod_spec.patch_path missing" {
		t.Errorf("a template without the file: %s", got)
	}
	if err := os.WriteFile(path, []byte("hostname: a"), 0o600); err != nil {
		t.Fatal(err)
	}
	config, _, err := Parse("config.toml", text)
	if err != nil || config.Runners[0].Kubernetes.PodSpec[0].Patch != "hostname: a" {
		t.Errorf("got %+v, %v", config, err)
	}
}
