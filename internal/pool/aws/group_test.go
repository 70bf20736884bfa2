package aws

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/test/moto"
)

// amazon has a group of size 5 and at most 6, with four members. It records the calls that would change something.
type amazon struct {
	mu        sync.Mutex
	throttled bool
	changes   []string
}

func (a *amazon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !strings.Contains(r.Header.Get("Authorization"), "Credential=from-profile/") || !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/") {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	if strings.HasSuffix(r.Header.Get("X-Amz-Target"), ".SendSSHPublicKey") {
		var sent map[string]string
		_ = json.NewDecoder(r.Body).Decode(&sent)
		a.changes = append(a.changes, fmt.Sprint(sent))
		fmt.Fprint(w, `{"Success": true}`)
		return
	}
	action := r.FormValue("Action")
	result := func(body string) {
		fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, body)
	}
	refuse := func(code string) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code><Message>refused</Message></Error></ErrorResponse>", code)
	}
	switch action {
	case "DescribeAutoScalingGroups":
		var members strings.Builder
		for _, member := range [][2]string{{"i-ready", "InService"}, {"i-new", "Pending"}, {"i-taken", "InService"}, {"i-going", "Terminating:Wait"}} {
			fmt.Fprintf(&members, "<member><InstanceId>%s</InstanceId><LifecycleState>%s</LifecycleState></member>", member[0], member[1])
		}
		if r.FormValue("AutoScalingGroupNames.member.1") != "ci" {
			result("<AutoScalingGroups/>")
			return
		}
		result("<AutoScalingGroups><member><DesiredCapacity>5</DesiredCapacity><MinSize>0</MinSize><MaxSize>6</MaxSize><Instances>" + members.String() + "</Instances></member></AutoScalingGroups>")
	case "DescribeScalingActivities":
		result("<Activities><member><Description>Launching a new EC2 instance</Description><StatusCode>Failed</StatusCode><StatusMessage>no Spot capacity</StatusMessage></member></Activities>")
	case "DescribeInstances":
		item, next := `<instanceId>i-ready</instanceId><instanceState><name>running</name></instanceState><privateIpAddress>10.0.0.1</privateIpAddress><ipAddress>192.0.2.1</ipAddress>
			<networkInterfaceSet><item><privateIpAddress>10.9.9.9</privateIpAddress></item></networkInterfaceSet>`, "<nextToken>more</nextToken>"
		if r.FormValue("NextToken") == "more" {
			item, next = "<instanceId>i-taken</instanceId><instanceState><name>shutting-down</name></instanceState><stateReason><message>Server.SpotInstanceTermination</message></stateReason>", ""
		}
		fmt.Fprintf(w, "<DescribeInstancesResponse><reservationSet><item><instancesSet><item>%s</item></instancesSet></item></reservationSet>%s</DescribeInstancesResponse>", item, next)
	case "SetDesiredCapacity":
		a.throttled = !a.throttled
		if a.throttled {
			refuse("Throttling")
			return
		}
		a.changes = append(a.changes, "size "+r.FormValue("DesiredCapacity"))
		result("")
	case "TerminateInstanceInAutoScalingGroup":
		if r.FormValue("InstanceId") == "i-new" {
			refuse("ScalingActivityInProgress")
			return
		}
		a.changes = append(a.changes, "terminate "+r.FormValue("InstanceId")+" "+r.FormValue("ShouldDecrementDesiredCapacity"))
		result("")
	}
}

func open(t *testing.T, name string) (*Group, *amazon) {
	t.Helper()
	cloud, file := &amazon{}, t.TempDir()+"/credentials"
	server := httptest.NewServer(cloud)
	t.Cleanup(server.Close)
	moto.Isolate(t)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	if err := os.WriteFile(file, []byte("[ci]\naws_access_key_id = from-profile\naws_secret_access_key = secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	group, err := Open(t.Context(), config.PluginConfig{Name: name, Region: "eu-west-1", Profile: "ci", CredentialsFile: file}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return group, cloud
}

func TestAListingJoinsTheGroupWithEveryPageOfItsInstances(t *testing.T) {
	group, _ := open(t, "ci")
	listing, err := group.List(t.Context())
	want := []pool.Instance{
		{ID: "i-ready", State: pool.StateRunning, Address: "10.0.0.1", ExternalAddress: "192.0.2.1"}, {ID: "i-new", State: pool.StateCreating},
		{ID: "i-taken", State: pool.StateDeleting, Reason: "Server.SpotInstanceTermination"}, {ID: "i-going", State: pool.StateDeleting},
	}
	if diff := cmp.Diff(want, listing.Instances); err != nil || diff != "" || listing.Pending != 2 || fmt.Sprint(listing.Stalled) != "no Spot capacity" {
		t.Errorf("got %+v, %v\n%s", listing, err, diff)
	}
	absent, _ := open(t, "absent")
	if _, err := absent.List(t.Context()); !strings.Contains(fmt.Sprint(err), `no Auto Scaling group "absent" in eu-west-1`) {
		t.Errorf("got %v", err)
	}
}

func TestChangesGoAsFarAsTheyCan(t *testing.T) {
	group, cloud := open(t, "ci")
	if err := group.Create(t.Context(), 3); !strings.Contains(fmt.Sprint(err), "maximum size of 6") {
		t.Errorf("got %v", err)
	}
	if err := group.Delete(t.Context(), []string{"i-new", "i-taken", "i-going", "i-gone"}); !strings.Contains(fmt.Sprint(err), "ScalingActivityInProgress") {
		t.Errorf("got %v", err)
	}
	if err := group.DeliverKey(t.Context(), "i-ready", "ubuntu", "ssh-ed25519 AAAA"); err != nil {
		t.Error(err)
	}
	want := []string{"size 6", "terminate i-taken true", "map[InstanceId:i-ready InstanceOSUser:ubuntu SSHPublicKey:ssh-ed25519 AAAA]"}
	if diff := cmp.Diff(want, cloud.changes); diff != "" {
		t.Error(diff)
	}
}
