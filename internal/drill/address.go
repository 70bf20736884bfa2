package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/docker"
	"github.com/berth-ci/berth/internal/kubeconfig"
)

const addressAdvice = "Give --advertise-address a host or host:port at which jobs can reach this machine, or run the drill where they run"

// containerAddresses returns where the simulator listens, and the host at which jobs reach it.
func containerAddresses(ctx context.Context, advertised string, entry config.Runner) (listen, host string, err error) {
	local := localAddresses()
	if advertised != "" {
		return listenFor(advertised, local)
	}
	var server string
	if entry.InCluster() {
		server, err = apiServer(entry.Kubernetes)
	} else {
		server, err = dockerHost(ctx, &entry.Docker)
	}
	if err != nil {
		return "", "", err
	}
	source, err := sourceAddress(ctx, server)
	if err != nil {
		return "", "", fmt.Errorf("finding this machine's route to %s: %w. %s", server, err, addressAdvice)
	}
	if source.IsLoopback() {
		return "", "", fmt.Errorf("the server is at %s, which says nothing of how jobs reach this machine. %s%s",
			server, addressAdvice, addressHint(local))
	}
	return net.JoinHostPort(source.String(), "0"), source.String(), nil
}

// driverAddresses returns where the simulator listens, and the host at which a driver's environment reaches it.
// Only the driver knows where that runs, so it is loopback unless another is advertised.
func driverAddresses(advertised string) (listen, host string, err error) {
	if advertised == "" {
		return "127.0.0.1:0", "127.0.0.1", nil
	}
	return listenFor(advertised, localAddresses())
}

// listenFor returns the address to listen on for an advertised one. For a host name, or an address that is not this
// machine's, it listens on every interface, since only the cluster knows where that leads.
func listenFor(advertised string, local []netip.Addr) (listen, host string, err error) {
	host, port, err := splitAdvertised(advertised)
	if err != nil {
		return "", "", err
	}
	if address, err := netip.ParseAddr(host); err == nil && (address.IsLoopback() || slices.Contains(local, address)) {
		return net.JoinHostPort(host, port), host, nil
	}
	return ":" + port, host, nil
}

// splitAdvertised parses --advertise-address. The port is "0" if there is none.
func splitAdvertised(advertised string) (host, port string, err error) {
	if host, port, err = net.SplitHostPort(advertised); err != nil {
		host = strings.Trim(advertised, "[]")
		port = "0"
	}
	valid := len(validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimSuffix(host, ".")))) == 0
	if address, err := netip.ParseAddr(host); err == nil {
		valid = !address.IsUnspecified() && address.Zone() == ""
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || !valid {
		return "", "", fmt.Errorf("--advertise-address %q is not a host or host:port that a job could call, such as 10.0.0.7 or 10.0.0.7:8080", advertised)
	}
	return host, port, nil
}

// apiServer returns the host name of the cluster that the executor would use.
func apiServer(cluster config.Kubernetes) (string, error) {
	server := cluster.Host
	if server == "" {
		found, err := kubeconfig.New(cluster.Kubeconfig, cluster.Context).ClientConfig()
		if clientcmd.IsEmptyConfig(err) {
			return "", errors.New("no cluster is configured: run the drill in a pod, set KUBECONFIG, or set kubeconfig or host in [runners.kubernetes]")
		}
		if err != nil {
			return "", fmt.Errorf("reading the kubeconfig: %w", err)
		}
		server = found.Host
	}
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	parsed, err := url.Parse(server)
	if err != nil {
		return "", fmt.Errorf("the API server's address: %w", cmp.Or(errors.Unwrap(err), err))
	}
	return parsed.Hostname(), nil
}

// dockerHost returns the name of a daemon's machine, or if that is this one, its address on the containers' bridge.
func dockerHost(ctx context.Context, settings *config.Docker) (string, error) {
	if address, err := url.Parse(docker.Host(settings)); err == nil && address.Scheme == "tcp" {
		return address.Hostname(), nil
	}
	gateway, err := docker.Gateway(ctx, settings)
	return gateway.String(), err
}

// sourceAddress returns this machine's address on its route to host. Connecting a UDP socket sends nothing.
func sourceAddress(ctx context.Context, host string) (netip.Addr, error) {
	dialer := net.Dialer{Timeout: 5 * time.Second}
	conn, err := dialer.DialContext(ctx, "udp", net.JoinHostPort(host, "443"))
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	source, err := netip.ParseAddrPort(conn.LocalAddr().String())
	return source.Addr(), err
}

func localAddresses() []netip.Addr {
	all, _ := net.InterfaceAddrs() // with none known, the simulator listens on every interface
	var addresses []netip.Addr
	for _, each := range all {
		if prefix, err := netip.ParsePrefix(each.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses
}

// addressHint lists this machine's addresses, for the end of an error message.
func addressHint(local []netip.Addr) string {
	if len(local) == 0 {
		return ""
	}
	return fmt.Sprintf(". This machine's addresses are %s", local)
}
