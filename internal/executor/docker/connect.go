package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/versions"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/version"
)

const (
	// oldestAPI is the lowest version of Docker's API that works. The other two first have a MAC address for each network,
	// and an image's inspection by platform.
	oldestAPI   = "1.41" // Docker 20.10
	macAPI      = "1.44" // Docker 25
	platformAPI = "1.49" // Docker 28.1
)

// daemon is a connection to one Docker engine.
type daemon struct {
	*client.Client
	release      string
	apiVersion   string
	architecture string
	// podman means that Podman is serving Docker's API. The release is then Podman's.
	podman bool

	// mu guards calls and cancelCalls. No other lock is taken while it is held.
	mu sync.Mutex
	// calls is the parent of the calls that are under way. abortCalls cancels and replaces it.
	calls       context.Context
	cancelCalls context.CancelFunc
}

// Host returns the address of the runner's daemon.
func Host(settings *config.Docker) string {
	return cmp.Or(settings.Host, os.Getenv("DOCKER_HOST"), client.DefaultDockerHost)
}

// connect returns a connection to the runner's daemon, once that has proved usable. A nil dial means the client's own.
func connect(ctx context.Context, settings *config.Docker, dial func(context.Context) (net.Conn, error)) (_ *daemon, err error) {
	host := Host(settings)
	if !isSupportedHost(host) {
		return nil, errors.New("the Docker daemon's address (host, or DOCKER_HOST) must be unix:///path or tcp://host:port")
	}
	options := []client.Opt{client.WithHost(host), client.WithUserAgent("berth/" + version.String())}
	if dir := certificateDir(settings); dir != "" && strings.HasPrefix(host, "tcp:") {
		tls := client.WithTLSClientConfig(filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"))
		options = append(options, tls)
	}
	if dial != nil {
		options = append(options, client.WithDialContext(func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }))
	}
	d := &daemon{}
	d.calls, d.cancelCalls = context.WithCancel(context.Background())
	if d.Client, err = client.New(options...); err != nil {
		return nil, fmt.Errorf("the Docker daemon at %s: %w", host, err)
	}
	if err := d.checkVersion(ctx, settings); err != nil {
		_ = d.Close()
		if isSocketForbidden(err) {
			err = fmt.Errorf("%w; add the user that runs Berth to the group that owns the socket", err)
		}
		return nil, fmt.Errorf("the Docker daemon at %s: %w", host, err)
	}
	return d, nil
}

func isSupportedHost(host string) bool {
	address, err := url.Parse(host)
	return err == nil && (address.Scheme == "unix" || address.Scheme == "tcp") && address.User == nil
}

// hostName names the daemon's machine.
func (d *daemon) hostName() string {
	if address, err := url.Parse(d.DaemonHost()); err == nil && address.Scheme == "tcp" {
		return address.Hostname()
	}
	name, _ := os.Hostname() // it is only a label
	return name
}

// certificateDir returns the folder of the TLS certificates, or "" for no TLS. The environment's go only with the environment's host.
func certificateDir(settings *config.Docker) string {
	dir, verify := settings.TLSCertPath, settings.TLSVerify
	if settings.Host == "" {
		dir = cmp.Or(dir, os.Getenv("DOCKER_CERT_PATH"))
		verify = verify || os.Getenv("DOCKER_TLS_VERIFY") != ""
	}
	if dir == "" && verify {
		home, _ := os.UserHomeDir()
		return filepath.Join(home, ".docker")
	}
	return dir
}

// checkVersion asks what the daemon is, and returns an error if it cannot run jobs with these settings.
func (d *daemon) checkVersion(ctx context.Context, settings *config.Docker) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	server, err := d.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return err
	}
	d.podman = slices.ContainsFunc(server.Components, isPodman)
	switch {
	case d.podman && versions.LessThan(server.APIVersion, oldestAPI):
		return fmt.Errorf("it is Podman %s, and Berth needs 4.3 or later", server.Version)
	case versions.LessThan(server.APIVersion, oldestAPI):
		return fmt.Errorf("it is release %s, and Berth needs 20.10 or later", server.Version)
	case server.Os != "linux":
		return fmt.Errorf("it runs %s containers, and Berth runs only Linux ones", server.Os)
	case d.podman && len(settings.Links) > 0:
		return errors.New("it is Podman, which has no links. Put those containers on a network, and name it in network_mode")
	case !d.podman && settings.MACAddress != "" && versions.LessThan(server.APIVersion, macAPI):
		return fmt.Errorf("it is release %s, and mac_address needs 25 or later", server.Version)
	}
	d.release = server.Version
	d.apiVersion = server.APIVersion
	d.architecture = server.Arch
	return nil
}

// Inspect checks that the runner could start, and describes its daemon. It changes nothing.
func Inspect(ctx context.Context, runner *config.Runner, agentImage string) (string, error) {
	if _, err := newTemplate(runner); err != nil {
		return "", err
	}
	d, err := connect(ctx, &runner.Docker, nil)
	if err != nil {
		return "", err
	}
	defer d.Close()
	if agentImage == "" || runner.Docker.HelperImage != "" {
		if _, err := findAgentProgram(ctx, d.architecture); err != nil {
			return "", err
		}
	}
	if d.podman {
		sentences := []string{fmt.Sprintf("Podman %s answers at %s", d.release, d.DaemonHost())}
		sentences = append(sentences, jobspec.PodmanWarnings(&runner.Docker)...)
		return strings.Join(sentences, ". "), nil
	}
	return fmt.Sprintf("Docker %s answers at %s", d.release, d.DaemonHost()), nil
}

// Gateway returns the address that the daemon's host has on the containers' bridge.
func Gateway(ctx context.Context, settings *config.Docker) (netip.Addr, error) {
	d, err := connect(ctx, settings, nil)
	if err != nil {
		return netip.Addr{}, err
	}
	defer d.Close()
	bridge, err := d.NetworkInspect(ctx, "bridge", client.NetworkInspectOptions{})
	if err != nil {
		return netip.Addr{}, err
	}
	for _, pool := range bridge.Network.IPAM.Config {
		if pool.Subnet.Addr().Is4() {
			return cmp.Or(pool.Gateway, pool.Subnet.Masked().Addr().Next()), nil // a new daemon may not name it yet
		}
	}
	return netip.Addr{}, errors.New("the daemon's bridge has no IPv4 address")
}
