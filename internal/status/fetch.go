package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/config"
)

const (
	fetchTimeout = 5 * time.Second
	maxReport    = 64 << 20
)

// Endpoint gets the report of one manager, from a path that may have a query.
type Endpoint func(ctx context.Context, path string) (Report, error)

// ReportPath is where a manager serves its report.
const ReportPath = "/status.json"

// Answers are what has come of asking managers.
type Answers struct {
	// Reports has one element for each manager that has answered, and Failures one for each that has not.
	Reports  []Report
	Failures []error
}

// Missing names the managers that have not answered. It is nil if all have.
func (a Answers) Missing() error { return errors.Join(a.Failures...) }

// Ask asks all the managers at once. The answers keep their order.
func Ask(ctx context.Context, managers []Endpoint, path string) Answers {
	var (
		reports  = make([]Report, len(managers))
		failures = make([]error, len(managers))
		fetchers sync.WaitGroup
	)
	for i, manager := range managers {
		fetchers.Go(func() { reports[i], failures[i] = manager(ctx, path) })
	}
	fetchers.Wait()
	return Answers{
		Reports:  slices.DeleteFunc(reports, func(r Report) bool { return len(r.Managers) == 0 }),
		Failures: slices.DeleteFunc(failures, func(err error) bool { return err == nil }),
	}
}

// Endpoints returns the managers at those addresses.
// A host name stands for a manager at each of its addresses, as that of a headless Service does.
func Endpoints(ctx context.Context, addresses []string) (managers []Endpoint) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var urls []string
	for _, address := range addresses {
		urls = append(urls, resolveURLs(ctx, address)...)
	}
	slices.Sort(urls)
	for _, base := range slices.Compact(urls) {
		managers = append(managers, endpointAt(http.DefaultClient, base))
	}
	return managers
}

// resolveURLs turns an address from the command line into the base URL of each manager behind it.
func resolveURLs(ctx context.Context, manager string) (urls []string) {
	if strings.Contains(manager, "://") {
		for _, suffix := range []string{"/", ".json", "/status"} {
			manager = strings.TrimSuffix(manager, suffix)
		}
		return []string{manager}
	}
	host, port, _ := net.SplitHostPort(config.WithDefaultPort(manager))
	for _, address := range resolveHost(ctx, host) {
		urls = append(urls, "http://"+net.JoinHostPort(address, port))
	}
	return urls
}

// resolveHost returns one address for each manager behind a host name, or the name itself if it does not resolve.
func resolveHost(ctx context.Context, host string) []string {
	if host == "" || host == "localhost" || net.ParseIP(host).IsUnspecified() {
		return []string{"localhost"}
	}
	found, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return []string{host}
	}
	return oneFamily(found)
}

// oneFamily leaves one address for each manager. In a dual-stack Service, each has one in both families.
func oneFamily(addresses []string) []string {
	isIPv6 := func(address string) bool { return strings.Contains(address, ":") }
	if ipv4 := slices.DeleteFunc(slices.Clone(addresses), isIPv6); len(ipv4) > 0 {
		return ipv4
	}
	return addresses
}

func endpointAt(client *http.Client, baseURL string) Endpoint {
	return func(ctx context.Context, path string) (Report, error) {
		ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, baseURL+path, nil)
		if bad, ok := errors.AsType[*url.Error](err); ok {
			return Report{}, fmt.Errorf("a manager's address is neither host:port nor a URL: %w", bad.Err)
		}
		response, err := client.Do(request)
		if err != nil {
			return Report{}, err
		}
		defer response.Body.Close()
		if response.StatusCode == http.StatusOK {
			if report, err := ReadReport(response.Body, request.URL.Host); err == nil {
				return report, nil
			}
		}
		return Report{}, fmt.Errorf("%s answers %q, and not with a Berth manager's status", request.URL.Redacted(), response.Status)
	}
}

// ReadReport decodes the answer of the manager at that address.
func ReadReport(body io.Reader, address string) (report Report, err error) {
	if err := json.NewDecoder(io.LimitReader(body, maxReport)).Decode(&report); err != nil {
		return Report{}, fmt.Errorf("reading the status: %w", err)
	}
	if len(report.Managers) == 0 {
		return Report{}, errors.New("the answer is not a Berth manager's status")
	}
	report.Managers[0].Address = address
	return report, nil
}
