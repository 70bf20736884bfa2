package kubeapi_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubefake"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi/kubetest"
)

func TestOnlyAMissingRightThatIsRequiredIsFatal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := kubefake.NewServer().Connect()
		client := kubetest.Dial(t, api)
		features := slices.Concat(kubeapi.BaseFeatures, kubeapi.ConfiguredFeatures(&config.Kubernetes{PodDisruptionBudget: true}))
		denying := func(resource string) kubeapi.DeniedCalls {
			kubetest.Deny(api, resource)
			denied, err := client.CheckAccess(t.Context(), features...)
			kubetest.Must(t, err)
			return denied
		}

		denied := denying("events")
		kubetest.Must(t, denied.FatalError())
		kubetest.WantEqual(t, "the warning", denied.Describe(kubeapi.FeatureEvents), "the manager may not list events, so "+kubeapi.FeatureEvents.Without)
		kubetest.WantError(t, denying("secrets").FatalError(), "may not create secrets, get secrets. Bind it to the Role")
		kubetest.WantError(t, denying("poddisruptionbudgets").FatalError(), "which pod_disruption_budget needs")
	})
}

func TestANamespacesRulesGrowOnlyByTheNamespacedCallsOfItsEntries(t *testing.T) {
	base := kubeapi.Rules("")
	kubetest.WantEqual(t, "the rules for a plain entry", kubeapi.NamespaceRules(&config.Kubernetes{}), base)
	budgets := rbacv1.PolicyRule{APIGroups: []string{"policy"}, Resources: []string{"poddisruptionbudgets"}, Verbs: []string{"create"}}
	got := kubeapi.NamespaceRules(&config.Kubernetes{NamespacePerJob: true}, &config.Kubernetes{PodDisruptionBudget: true})
	kubetest.WantEqual(t, "the rules", got, append(base, budgets))
}

func TestAJobsTokenReplacesTheCredentialsOfTheKubeconfig(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	kubetest.Must(t, os.WriteFile(path, []byte(`
current-context: ci
clusters: [{name: ci, cluster: {server: "https://cluster.invalid"}}]
users: [{name: ci, user: {token: manager-token}}]
contexts: [{name: ci, context: {cluster: ci, user: ci}}]
`), 0o600))
	api := kubefake.NewServer().Connect()
	dialer := kubeapi.NewDialer(kubetest.Log, prometheus.NewRegistry())
	dialer.Transport = api
	own := kubeapi.AddressOf(&config.Kubernetes{Kubeconfig: path, Namespace: "ci"})
	for address, want := range map[kubeapi.Address]string{
		own:                                      "ci manager-token",
		own.ForJobNamespace("team", ""):          "team manager-token",
		own.ForJobNamespace("team", "job-token"): "team job-token",
	} {
		client, err := dialer.Dial(address)
		kubetest.Must(t, err)
		kubetest.Must(t, client.Do(t.Context(), kubeapi.Request{Call: kubeapi.ListPods}))
		sent := api.TakeRequests()[0]
		kubetest.WantEqual(t, "the namespace and the token", sent.Namespace+" "+sent.Token, want)
	}
}
