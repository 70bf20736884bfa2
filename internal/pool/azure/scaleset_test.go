package azure

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/pool/azure/azuretest"
)

// fixture is a provider and its fake. No test here uses the default credentials, whose chain ends at the metadata address.
type fixture struct {
	*ScaleSet
	t      *testing.T
	fake   *azuretest.ScaleSet
	output bytes.Buffer
}

// onFakeClock runs a test in which each operation takes a minute.
func onFakeClock(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, fake: azuretest.New()}
		f.fake.OperationTime = time.Minute
		f.ScaleSet = f.newProvider()
		test(t, f)
	})
}

func (f *fixture) newProvider() *ScaleSet {
	return New(azuretest.Settings("https://127.0.0.1"), azuretest.Credential{}, f.fake, slog.New(slog.NewTextHandler(&f.output, nil)))
}

func (f *fixture) list() pool.Listing {
	f.t.Helper()
	listing, err := f.List(f.t.Context())
	must(f.t, err)
	return listing
}

func (f *fixture) expectCapacity(want int) {
	f.t.Helper()
	f.fake.With(func() {
		if f.fake.Capacity() != want || f.fake.ScaledIn > 0 {
			f.t.Errorf("the capacity is %d, want %d; Azure chose %d machines to delete", f.fake.Capacity(), want, f.fake.ScaledIn)
		}
	})
}

func (f *fixture) expectRequests(kind azuretest.Kind, want int) {
	f.t.Helper()
	if got := f.fake.Requests[kind]; got != want {
		f.t.Errorf("there were %d requests for %s, want %d", got, kind, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got the error %v, want one line that says %q", err, part)
	}
}

func answer(status int, body string) azuretest.Interceptor {
	return func(w http.ResponseWriter, _ func(http.ResponseWriter)) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func throttleFor(wait time.Duration) azuretest.Interceptor {
	return func(w http.ResponseWriter, _ func(http.ResponseWriter)) { azuretest.Throttle(w, wait) }
}

// after lets another client change the scale set just before the request arrives.
func after(change func()) azuretest.Interceptor {
	return func(w http.ResponseWriter, serve func(http.ResponseWriter)) {
		change()
		serve(w)
	}
}

func TestMachinesAreCreatedListedAndDeletedOverHTTPS(t *testing.T) {
	fake := azuretest.New()
	fake.HasPublicIPs = true
	server := httptest.NewTLSServer(fake)
	defer server.Close()
	provider := New(azuretest.Settings(server.URL+"/"), azuretest.Credential{}, server.Client(), slog.New(slog.DiscardHandler))

	must(t, provider.Create(t.Context(), 5))
	var want []pool.Instance
	fake.With(func() {
		for _, m := range fake.Machines {
			want = append(want, pool.Instance{ID: m.PoolID(), State: pool.StateRunning, Address: m.PrivateIP, ExternalAddress: m.PublicIP})
		}
	})
	if len(want) != 5 {
		t.Fatalf("%d machines were made", len(want))
	}
	must(t, provider.Delete(t.Context(), []string{want[0].ID, want[1].ID}))
	listing, err := provider.List(t.Context())
	if diff := cmp.Diff(pool.Listing{Instances: want[2:]}, listing); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestOpenNeedsTheScaleSetsWholeName(t *testing.T) {
	_, err := Open(config.PluginConfig{Name: "ci"}, nil)
	expectError(t, err, "subscription_id")
}

func TestAMachinesStateFollowsItsProvisioningAndPower(t *testing.T) {
	for _, c := range []struct {
		provisioning, power, failure string
		state                        pool.State
		reason                       string
	}{
		{"Creating", "", "", pool.StateCreating, ""},
		{"Creating", "stopped", "", pool.StateCreating, ""},
		{"Creating", "running", "", pool.StateCreating, ""},
		{"Succeeded", "running", "", pool.StateRunning, ""},
		{"Succeeded", "unknown", "", pool.StateRunning, ""},
		{"Updating", "running", "", pool.StateRunning, ""},
		{"Failed", "running", "VMExtensionProvisioningError", pool.StateRunning, ""},
		{"Failed", "", "InternalExecutionError", pool.StateDeleting, "InternalExecutionError: Azure's explanation."},
		{"Updating", "deallocating", "", pool.StateDeleting, "spot eviction"},
		{"Succeeded", "deallocated", "", pool.StateDeleting, "spot eviction"},
		{"Succeeded", "stopped", "", pool.StateDeleting, "shut down"},
		{"Deleting", "running", "", pool.StateDeleting, "Azure is deleting it"},
	} {
		onFakeClock(t, func(t *testing.T, f *fixture) {
			m := f.fake.Add()
			m.Provisioning, m.Power, m.Failure = c.provisioning, c.power, c.failure
			listing := f.list()
			if got := listing.Instances[0]; got.State != c.state || !strings.Contains(got.Reason, c.reason) || listing.Stalled != nil {
				t.Errorf("%+v is listed as %+v", c, listing)
			}
		})
	}
}

func TestAMachineThatHasRunIsKeptWhileAzureCannotTellItsPower(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		m := f.fake.Add()
		f.list()
		m.Provisioning, m.Power, m.Failure = "Failed", "", "InternalExecutionError"
		if got := f.list().Instances[0]; got.State != pool.StateRunning {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAListingReadsOnlyTheMachinesOnceTheirAddressesAreKnown(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.fake.HasPublicIPs = true
		m := f.fake.Add()
		public := m.PublicIP
		m.PublicIP = ""
		f.list()
		m.PublicIP = public
		for range 100 {
			if got := f.list().Instances[0]; got.ExternalAddress != public {
				t.Fatalf("got %+v", got)
			}
		}
		f.expectRequests(azuretest.Get, 1)
		f.expectRequests(azuretest.ListInterfaces, 2)
		f.expectRequests(azuretest.ListPublicIPs, 2)
	})
}

func TestAListingWithABadPageFailsAsAWhole(t *testing.T) {
	for want, bad := range map[string]azuretest.Interceptor{
		"is not a list":                 answer(http.StatusOK, "{}"),
		"unmarshalling":                 answer(http.StatusOK, "<html>Sign in</html>"),
		"Azure answers 403 Forbidden":   answer(http.StatusForbidden, "<html>\nBlocked\n</html>"),
		"AuthorizationFailed: No role.": answer(http.StatusForbidden, `{"error": {"code": "AuthorizationFailed", "message": "No role."}}`),
	} {
		onFakeClock(t, func(t *testing.T, f *fixture) {
			must(t, f.Create(t.Context(), 3))
			f.fake.Intercept(azuretest.ListMachines, after(func() {}), bad)
			_, err := f.List(t.Context())
			expectError(t, err, want)
		})
	}
}

func TestAServerErrorIsTriedAgain(t *testing.T) {
	onFakeClock(t, func(_ *testing.T, f *fixture) {
		f.fake.Intercept(azuretest.ListMachines, answer(http.StatusServiceUnavailable, ""))
		f.list()
		f.expectRequests(azuretest.ListMachines, 2)
	})
}

func TestAScaleSetThatBerthCannotUseIsNeitherListedNorGrown(t *testing.T) {
	for want, properties := range map[string]string{
		"--orchestration-mode Uniform": `{"orchestrationMode": "Flexible"}`,
		"runs Windows":                 `{"virtualMachineProfile": {"storageProfile": {"osDisk": {"osType": "Windows"}}}}`,
	} {
		onFakeClock(t, func(t *testing.T, f *fixture) {
			f.fake.Properties = properties
			_, err := f.List(t.Context())
			expectError(t, err, want)
			expectError(t, f.Create(t.Context(), 1), want)
			f.expectCapacity(0)
		})
	}
}

func TestAuditNamesEachSettingThatEndsJobs(t *testing.T) {
	for properties, want := range map[string][]string{
		azuretest.New().Properties: nil,
		`{}`:                       {"overprovision"},
		`{"overprovision": true, "automaticRepairsPolicy": {"enabled": true},
		  "upgradePolicy": {"mode": "Rolling", "automaticOSUpgradePolicy": {"enableAutomaticOSUpgrade": true}}}`: {
			"overprovision", "upgradePolicy.mode", "enableAutomaticOSUpgrade", "automaticRepairsPolicy",
		},
	} {
		onFakeClock(t, func(t *testing.T, f *fixture) {
			f.fake.Properties = properties
			warnings, err := f.Audit(t.Context())
			if err != nil || !cmp.Equal(warnings, want, cmp.Comparer(func(a, b string) bool { return strings.Contains(a, b) || strings.Contains(b, a) })) {
				t.Errorf("got %q, %v; want %q", warnings, err, want)
			}
		})
	}
}

func TestACreationFailsAtOnceOrLate(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.fake.Quota = 2
		expectError(t, f.Create(t.Context(), 3), "cores quota")

		f.fake.CreateFailure = "ZonalAllocationFailed"
		expectError(t, f.Create(t.Context(), 1), "ZonalAllocationFailed")
		listing := f.list()
		expectError(t, listing.Stalled, "ZonalAllocationFailed")
		must(t, f.Delete(t.Context(), []string{listing.Instances[0].ID}))
		must(t, f.list().Stalled)
		f.expectCapacity(0)

		f.fake.OperationTime = time.Hour
		expectError(t, f.Create(t.Context(), 1), "not done after 10m")
	})
}

func TestAFailedOperationShowsItsFirstDetail(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.fake.Intercept(azuretest.GetOperation, answer(http.StatusOK, `{"status": "Failed", "error": {"code": "MultipleErrorsOccurred",
			"message": "See the details.", "details": [{"code": "OSProvisioningTimedOut", "message": "It did not boot."}]}}`))
		expectError(t, f.Create(t.Context(), 2), "(OSProvisioningTimedOut: It did not boot.)")
	})
}

func TestACreationNeverUndoesAnotherManagers(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.fake.Intercept(azuretest.Update, after(func() {
			for range 3 {
				f.fake.Add()
			}
		}))
		must(t, f.Create(t.Context(), 1))
		f.expectCapacity(4)
	})
}

func TestACapacityThatIsReadTooLowDeletesNoMachine(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		must(t, f.Create(t.Context(), 4))
		must(t, f.Delete(t.Context(), []string{f.list().Instances[0].ID}))
		f.fake.Intercept(azuretest.Get, answer(http.StatusOK, `{"sku": {"capacity": 0}}`))
		must(t, f.Create(t.Context(), 1))
		f.fake.Intercept(azuretest.Get, answer(http.StatusOK, `{}`))
		expectError(t, f.Create(t.Context(), 1), "has no sku.capacity")
		f.expectCapacity(4)
	})
}

func TestAnUpdateWhoseResponseIsLostIsNotMadeTwice(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		f.fake.Intercept(azuretest.Update, func(w http.ResponseWriter, serve func(http.ResponseWriter)) {
			serve(httptest.NewRecorder())
			w.WriteHeader(http.StatusGatewayTimeout)
		})
		expectError(t, f.Create(t.Context(), 2), "504")
		f.expectCapacity(2)
	})
}

// Each update also preempts the one before it.
func TestTwoBusyManagersStayWithinTheLimitOnUpdates(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		managers := []*ScaleSet{f.ScaleSet, f.newProvider()}
		var (
			calls sync.WaitGroup
			waits = make([]time.Duration, 200)
		)
		for i := range waits {
			calls.Go(func() {
				began := time.Now()
				if err := managers[i%2].Create(t.Context(), 1); err != nil {
					t.Error(err)
				}
				waits[i] = time.Since(began)
			})
			time.Sleep(time.Second)
		}
		calls.Wait()
		f.expectCapacity(len(waits))
		if f.fake.Throttled == 0 {
			t.Error("nothing was throttled")
		}
		for i, took := range waits {
			if took > 5*time.Minute { // one update for each call would take 47 minutes
				t.Fatalf("call %d took %s", i, took)
			}
		}
	})
}

func TestAThrottledRequestIsNotSentAgainBeforeItsTime(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		m := f.fake.Add()
		f.fake.Intercept(azuretest.ListMachines, throttleFor(5*time.Minute))
		for range 3 {
			_, err := f.List(t.Context())
			expectError(t, err, "throttled until")
		}
		f.expectRequests(azuretest.ListMachines, 1)

		_, err := f.Audit(t.Context()) // other requests go on
		must(t, err)

		must(t, f.Delete(t.Context(), []string{m.PoolID()}))
		f.expectRequests(azuretest.ListMachines, 2)
		f.fake.Intercept(azuretest.GetOperation, throttleFor(time.Minute))
		must(t, f.Create(t.Context(), 1))
		f.expectCapacity(1)
	})
}

func TestADeletionPassesOverMachinesThatAreGoingOrGone(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		replaced, evicted, wanted := f.fake.Add(), f.fake.Add(), f.fake.Add()
		f.fake.Remove(replaced)
		successor := f.fake.Add()
		if successor.Number != replaced.Number {
			t.Fatal("the number was not used again")
		}
		f.fake.Intercept(azuretest.Delete, after(func() { f.fake.Remove(evicted) }))
		ids := []string{replaced.PoolID(), evicted.PoolID(), wanted.PoolID()}
		must(t, f.Delete(t.Context(), ids))
		must(t, f.Delete(t.Context(), ids))
		f.expectRequests(azuretest.Delete, 2) // one of them was refused

		time.Sleep(time.Minute)
		if left := f.list().Instances; len(left) != 1 || left[0].ID != successor.PoolID() {
			t.Errorf("got %+v", left)
		}
		if len(f.deletions) > 0 || f.output.Len() > 0 {
			t.Errorf("%d deletions are still followed, and the log is %q", len(f.deletions), &f.output)
		}
	})
}

func TestADeletionThatFailsLateIsLoggedOnceAndCanBeRepeated(t *testing.T) {
	onFakeClock(t, func(t *testing.T, f *fixture) {
		ids := []string{f.fake.Add().PoolID()}
		f.fake.DeleteFailure = "InternalExecutionError"
		must(t, f.Delete(t.Context(), ids))
		for range 60 {
			f.list()
			time.Sleep(2 * time.Second)
		}
		if strings.Count(f.output.String(), "InternalExecutionError") != 1 {
			t.Errorf("the log is %q", &f.output)
		}
		f.expectRequests(azuretest.GetOperation, int(time.Minute/pollInterval))
		f.fake.DeleteFailure = ""
		must(t, f.Delete(t.Context(), ids))
		f.expectCapacity(0)
	})
}
