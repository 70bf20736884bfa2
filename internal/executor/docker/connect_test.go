package docker

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/moby/api/types/system"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
)

// openError returns why an executor does not open on the fake daemon.
func (d *fakeDaemon) openError(settings executor.Settings) string {
	d.t.Helper()
	e, err := OpenOn(d.t.Context(), settings, Machine{Dial: (&link{daemon: d}).dial})
	if err == nil {
		e.Close()
		d.t.Fatal("the executor opened")
	}
	return err.Error()
}

func TestADaemonThatCannotRunTheJobsIsRefusedWithTheReason(t *testing.T) {
	podman := podmanVersion().Components
	for _, c := range []struct {
		version       system.VersionResponse
		setting, want string
	}{
		{system.VersionResponse{Version: "19.03.15", APIVersion: "1.40", Os: "linux"}, "", "it is release 19.03.15, and Berth needs 20.10 or later"},
		{system.VersionResponse{Version: "3.4.4", APIVersion: "1.40", Os: "linux", Components: podman}, "", "it is Podman 3.4.4, and Berth needs 4.3"},
		{system.VersionResponse{Version: "28.0.0", APIVersion: "1.48", Os: "windows"}, "", "it runs windows containers"},
		{system.VersionResponse{Version: "24.0.9", APIVersion: "1.43", Os: "linux"}, `mac_address = "02:00:00:00:00:01"`, "mac_address needs 25"},
		{podmanVersion(), `links = ["mirror"]`, "Podman, which has no links"},
	} {
		onDaemon(t, c.version, func(t *testing.T, d *fakeDaemon) {
			contains(t, "the error", d.openError(settingsOf(runnerWith(t, c.setting))), fakeHost, c.want)
		})
	}
}

func TestAHostThatIsNeitherASocketNorTCPIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, host := range []string{"ssh://build.invalid", "tcp://ci:hunter2@build.invalid:2375", "build.invalid"} {
		onDocker(t, func(t *testing.T, d *fakeDaemon) {
			runner := runnerWith(t)
			runner.Docker.Host = host
			equal(t, "the error", d.openError(settingsOf(runner)),
				"the Docker daemon's address (host, or DOCKER_HOST) must be unix:///path or tcp://host:port")
		})
	}
}

func TestASocketThatTheManagerMayNotUseComesWithAdvice(t *testing.T) {
	denied := func(context.Context) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Net: "unix", Err: os.NewSyscallError("connect", syscall.EACCES)}
	}
	_, err := OpenOn(t.Context(), settingsOf(runnerWith(t)), Machine{Dial: denied})
	contains(t, "the error", fmt.Sprint(err), "permission denied", "add the user that runs Berth to the group that owns the socket")
}

func TestAnAgentImageWithoutTheAgentIsRefusedAndLeavesNoContainer(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		d.fail("start "+jobspec.HeartbeatRole, always, fmt.Sprintf("exec: %q: no such file or directory", job.AgentProgram))
		contains(t, "the error", d.openError(settingsOf(runnerWith(t))), "agent_image must be Berth's own image")
		d.edit(func() { equal(t, "containers", len(d.containers), 0) })
	})
}

func TestTheEnvironmentsCertificatesGoOnlyWithItsHost(t *testing.T) {
	t.Setenv("HOME", "/home/ci")
	t.Setenv("DOCKER_CERT_PATH", "/from/environment")
	for want, settings := range map[string]config.Docker{
		"/from/environment": {},
		"":                  {Host: "tcp://build.invalid:2375"},
		"/from/config":      {TLSCertPath: "/from/config"},
		"/home/ci/.docker":  {Host: "tcp://build.invalid:2376", TLSVerify: true},
	} {
		equal(t, "the folder", certificateDir(&settings), want)
	}
}

func TestDockerGetsASeccompProfilesTextAndPodmanItsPath(t *testing.T) {
	const text = `{"defaultAction": "SCMP_ACT_ALLOW"}`
	file := filepath.Join(t.TempDir(), "profile.json")
	must(t, os.WriteFile(file, []byte(text), 0o600))
	forEachEngine(t, func(t *testing.T, version system.VersionResponse) {
		onDaemon(t, version, func(t *testing.T, d *fakeDaemon) {
			want := "seccomp=" + text
			if d.isPodman() {
				want = "seccomp=" + file
			}
			d.open(fmt.Sprintf(`security_opt = ["seccomp=%s", "no-new-privileges"]`, file)).start()
			equal(t, "the options", d.container(jobspec.BuildRole).HostConfig.SecurityOpt, []string{want, "no-new-privileges"})
		})
	})
}

// serveOnLoopback returns the address of a server, for the functions that take no dialer.
func serveOnLoopback(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return "tcp://" + server.Listener.Addr().String()
}

func TestInspectDescribesTheDaemonAndChangesNothing(t *testing.T) {
	for want, version := range map[string]system.VersionResponse{
		"Docker 28.0.0 answers at %s": dockerVersion(),
		`Podman 5.4.2 answers at %s. Podman ignores runtime = "runsc": set runtime in its containers.conf`: podmanVersion(),
	} {
		d := newFakeDaemon(t, version)
		runner := runnerWith(t, `runtime = "runsc"`)
		runner.Docker.Host = serveOnLoopback(t, d.routes())
		got, err := Inspect(t.Context(), runner, agentImage)
		must(t, err)
		equal(t, "the description", got, fmt.Sprintf(want, runner.Docker.Host))
		equal(t, "the requests", d.stepsSoFar(), []string{"ping", "version"})
	}
}

func TestTheGatewayIsTheBridgesOrElseItsFirstAddress(t *testing.T) {
	for pools, want := range map[string]string{
		`{"Subnet": "2001:db8::/64"}, {"Subnet": "192.0.2.0/24", "Gateway": "192.0.2.254"}`: "192.0.2.254",
		`{"Subnet": "192.0.2.0/24"}`:  "192.0.2.1",
		`{"Subnet": "2001:db8::/64"}`: netip.Addr{}.String(),
	} {
		routes := newFakeDaemon(t, dockerVersion()).routes()
		host := serveOnLoopback(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/networks/bridge") {
				fmt.Fprintf(w, `{"IPAM": {"Config": [%s]}}`, pools)
			} else {
				routes.ServeHTTP(w, r)
			}
		}))
		got, err := Gateway(t.Context(), &config.Docker{Host: host})
		if got.String() != want || got.IsValid() != (err == nil) {
			t.Errorf("%s: got %s, %v; want %s", pools, got, err, want)
		}
	}
}
