package status

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// serviceLookupTimeout is short, since a pod without DNS waits that long for every status.
const serviceLookupTimeout = 2 * time.Second

// podClient ignores HTTP_PROXY. The pod of a manager or the operator has that for GitLab, and the proxy cannot reach other pods.
var podClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// PodEndpoint returns the manager at a pod's host:port, for a caller in the same cluster.
func PodEndpoint(address string) Endpoint { return endpointAt(podClient, "http://"+address) }

// HostLookup is net.Resolver.LookupHost.
type HostLookup func(ctx context.Context, host string) ([]string, error)

// BehindServices returns the managers behind headless Services, each given as host:port, and the Services that do not resolve.
func BehindServices(ctx context.Context, lookUp HostLookup, services []string) (managers []Endpoint, unresolved []string) {
	ctx, cancel := context.WithTimeout(ctx, serviceLookupTimeout)
	defer cancel()
	found := make([][]Endpoint, len(services))
	var lookups sync.WaitGroup
	for i, service := range services {
		lookups.Go(func() { found[i] = behindService(ctx, lookUp, service) })
	}
	lookups.Wait()
	for i, service := range services {
		if len(found[i]) == 0 {
			unresolved = append(unresolved, service)
		}
	}
	return slices.Concat(found...), unresolved
}

func behindService(ctx context.Context, lookUp HostLookup, service string) (managers []Endpoint) {
	host, port, err := net.SplitHostPort(service)
	if err != nil {
		return nil
	}
	addresses, err := lookUp(ctx, host)
	if err != nil {
		return nil
	}
	for _, address := range slices.Sorted(slices.Values(oneFamily(addresses))) {
		managers = append(managers, PodEndpoint(net.JoinHostPort(address, port)))
	}
	return managers
}

// With adds the answers of others, which may include a manager that has already answered at another address.
func (a Answers) With(others Answers) Answers {
	all := Answers{Reports: slices.Clone(a.Reports), Failures: slices.Concat(a.Failures, others.Failures)}
	for _, report := range others.Reports {
		if !slices.ContainsFunc(a.Reports, report.isOfSameProcess) {
			all.Reports = append(all.Reports, report)
		}
	}
	return all
}

func (r Report) isOfSameProcess(other Report) bool {
	a, b := r.Managers[0], other.Managers[0]
	return a.Host == b.Host && a.SystemID == b.SystemID && a.Started.Equal(b.Started)
}
