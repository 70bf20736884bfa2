package google

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pool"
)

// open returns a group in a simulated cloud, and a channel with each call but the listings.
func open(t *testing.T, settings config.PluginConfig, place string) (*Group, chan string) {
	t.Helper()
	const machines = "https://www.googleapis.com/compute/v1/projects/p/zones/z-a/instances/"
	calls, mux := make(chan string, 10), http.NewServeMux()
	mux.HandleFunc("POST /projects/p/"+place+"/instanceGroupManagers/ci/listManagedInstances", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("pageToken") == "" {
			fmt.Fprintf(w, `{"nextPageToken": "more", "managedInstances": [{"instance": "%sready", "id": "1", "instanceStatus": "RUNNING", "currentAction": "NONE"}]}`, machines)
			return
		}
		fmt.Fprintf(w, `{"managedInstances": [{"instance": "%[1]snew", "id": "2", "instanceStatus": "STAGING", "currentAction": "CREATING"},
			{"instance": "%[1]staken", "id": "3", "instanceStatus": "STOPPING", "currentAction": "RECREATING"},
			{"instance": "%[1]sowed", "currentAction": "CREATING", "lastAttempt": {"errors": {"errors": [{"code": "QUOTA_EXCEEDED", "message": "CPUS"}]}}}]}`, machines)
	})
	mux.HandleFunc("GET /projects/p/zones/z-a/instances/ready", func(w http.ResponseWriter, _ *http.Request) {
		calls <- "get"
		fmt.Fprint(w, `{"networkInterfaces": [{"networkIP": "10.0.0.1", "accessConfigs": [{"natIP": "192.0.2.1"}]}],
			"metadata": {"fingerprint": "f", "items": [{"key": "startup-script", "value": "s"}, {"key": "ssh-keys", "value": "admin:ssh-rsa OLD berth"}]}}`)
	})
	change := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls <- path.Base(r.URL.Path) + " " + strings.TrimSpace(string(body))
		if strings.Count(string(body), "name") > 2 {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, `{"status": "DONE"}`)
	}
	mux.HandleFunc("POST /projects/p/"+place+"/instanceGroupManagers/ci/{method}", change)
	mux.HandleFunc("POST /projects/p/zones/z-a/instances/ready/setMetadata", change)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	settings.Name, settings.Project = "ci", "p"
	return newGroup(server.Client(), server.URL, settings, slog.New(slog.DiscardHandler)), calls
}

func TestAGroupInAZoneOrARegion(t *testing.T) {
	for place, settings := range map[string]config.PluginConfig{"zones/z-a": {Zone: "z-a"}, "regions/z": {Region: "z"}} {
		group, calls := open(t, settings, place)
		want := []pool.Instance{
			{ID: "z-a/ready/1", State: pool.StateRunning, Address: "10.0.0.1", ExternalAddress: "192.0.2.1", Reason: "running, none"},
			{ID: "z-a/new/2", State: pool.StateCreating, Reason: "staging, creating"}, {ID: "z-a/taken/3", State: pool.StateDeleting, Reason: "stopping, recreating"},
		}
		for range 2 {
			listing, err := group.List(t.Context())
			if diff := cmp.Diff(want, listing.Instances); err != nil || diff != "" || listing.Pending != 1 || fmt.Sprint(listing.Stalled) != "QUOTA_EXCEEDED: CPUS" {
				t.Fatalf("%s: got %+v, %v\n%s", place, listing, err, diff)
			}
		}
		for _, err := range []error{
			group.Create(t.Context(), 2), group.Delete(t.Context(), []string{"z-a/taken/3"}),
			group.DeliverKey(t.Context(), "z-a/ready/1", "fleeting", "ssh-ed25519 NEW"), group.DeliverKey(t.Context(), "z-a/ready/1", "admin", "ssh-rsa OLD"),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		for _, pattern := range []string{
			"get", `createInstances {"instances":\[{"name":"ci-\w{12}"},{"name":"ci-\w{12}"}\]}`,
			`deleteInstances {"instances":\["zones/z-a/instances/taken"\],"skipInstancesOnValidationError":true}`,
			"get", `setMetadata {"fingerprint":"f","items":\[{"key":"startup-script","value":"s"},{"key":"ssh-keys","value":"admin:ssh-rsa OLD berth\\nfleeting:ssh-ed25519 NEW berth"}\]}`, "get",
		} {
			if call := <-calls; !regexp.MustCompile("^" + pattern + "$").MatchString(call) {
				t.Errorf("%s: got the call %s, want %s", place, call, pattern)
			}
		}
		if len(calls) > 0 || group.Create(t.Context(), 3) == nil {
			t.Errorf("%s: there was another call, or a refusal passed", place)
		}
	}
}
