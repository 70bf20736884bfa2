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

// Fetch merges the reports of those managers that answer. Its error names the others.
// A host name stands for a manager at each of its addresses, as that of a headless Service does.
func Fetch(ctx context.Context, managers []string) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var urls []string
	for _, manager := range managers {
		urls = append(urls, resolveURLs(ctx, manager)...)
	}
	slices.Sort(urls)
	urls = slices.Compact(urls)
	var (
		reports  = make([]Report, len(urls))
		failures = make([]error, len(urls))
		fetchers sync.WaitGroup
	)
	for i := range urls {
		fetchers.Go(func() { reports[i], failures[i] = fetch(ctx, urls[i]) })
	}
	fetchers.Wait()
	answered := slices.DeleteFunc(reports, func(r Report) bool { return len(r.Managers) == 0 })
	return Merge(answered...), errors.Join(failures...)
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
	// In a dual-stack Service each manager has an address in both families, so only one family is used.
	isIPv6 := func(address string) bool { return strings.Contains(address, ":") }
	if ipv4 := slices.DeleteFunc(slices.Clone(found), isIPv6); len(ipv4) > 0 {
		return ipv4
	}
	return found
}

func fetch(ctx context.Context, base string) (report Report, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/status.json", nil)
	if bad, ok := errors.AsType[*url.Error](err); ok {
		return report, fmt.Errorf("a manager's address is neither host:port nor a URL: %w", bad.Err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return report, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		err = json.NewDecoder(io.LimitReader(response.Body, maxReport)).Decode(&report)
	}
	if err != nil || len(report.Managers) == 0 {
		return Report{}, fmt.Errorf("%s answers %q, and not with a Berth manager's status", request.URL.Redacted(), response.Status)
	}
	report.Managers[0].Address = request.URL.Host
	return report, nil
}
