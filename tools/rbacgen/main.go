// Rbacgen writes the manager's Role, the chart's rules and the docs' table of API calls from kubeapi.Calls.
package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: rbacgen REPOSITORY")
	}
	for name, text := range files() {
		if err := os.WriteFile(filepath.Join(os.Args[1], name), []byte(text), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func files() map[string]string {
	return map[string]string{"deploy/rbac/role.yaml": role(), "deploy/charts/berth/files/rules.yaml": chartRules(), "docs/rbac.md": page()}
}

const notice = "Generated from internal/executor/kubernetes/kubeapi/calls.go by `go generate ./...`."

func role() string {
	return "# " + notice + "\napiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata:\n  name: berth\n" + rules("rules", kubeapi.Rules(""))
}

// chartRules has the rules that the chart adds for each setting.
func chartRules() string {
	parts := []string{"# " + notice + "\n", rules("always", kubeapi.Rules("")), rules("journal", kubeapi.JournalRules()), rules("pausing", kubeapi.PausingRules())}
	for _, key := range []string{"pod_disruption_budget", "autoscaler", "namespace_per_job", "session_server"} {
		parts = append(parts, rules(key, kubeapi.Rules(key)))
	}
	return strings.Join(parts, "")
}

func rules(name string, list []rbacv1.PolicyRule) string {
	var text strings.Builder
	text.WriteString(name + ":\n")
	for _, rule := range list {
		fmt.Fprintf(&text, "  - apiGroups: [%q]\n    resources: [%s]\n    verbs: [%s]\n", rule.APIGroups[0], rule.Resources[0], strings.Join(rule.Verbs, ", "))
	}
	return text.String()
}

func page() string {
	var calls, features strings.Builder
	var listed []*kubeapi.Feature
	for _, call := range kubeapi.Calls {
		feature := cmp.Or(call.Feature, &kubeapi.Feature{Name: "Asking about its own rights or name; allowed to every user"})
		fmt.Fprintf(&calls, "| `%s` | `%s` | %s | %s |\n", call.Verb, strings.TrimSuffix(call.Resource+"."+call.Group, "."), feature.Name, call.When)
		if call.Feature == nil || slices.Contains(listed, feature) {
			continue
		}
		listed = append(listed, feature)
		inRole := "yes"
		if feature.Key != "" {
			inRole = "no: add it for `" + feature.Key + "`"
		}
		fmt.Fprintf(&features, "| %s | %s | %s |\n", feature.Name, inRole, cmp.Or(feature.Without, "the runner does not start"))
	}
	return "<!-- " + notice + " -->\n" + `
# API calls and RBAC

These are all the requests that a manager makes to Kubernetes, and those that pause one. [The operator](operator.md#who-may-do-what),
[asking for the status](monitoring.md#which-managers-are-asked) and [debugging](debugging.md#who-may-debug-a-job) use rights of their own. The end-to-end tests run under exactly
[this Role](../deploy/rbac/role.yaml), and fail on any request that is not in the table.

| Verb | Resource | For | When |
|---|---|---|---|
` + calls.String() + `
A manager checks its rights when it starts, and logs what it lacks. Jobs also run under the Role that gitlab-runner needs.

| Feature | In the Role | Without its rights |
|---|---|---|
` + features.String() + `
Where jobs go to other namespaces (` + "`namespace_per_job`, `namespace_overwrite_allowed`" + `), grant the same rules
through a ClusterRole. See [Kubernetes](kubernetes.md#other-namespaces).
`
}
