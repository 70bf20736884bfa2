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
		urls = append(urls, locate(ctx, manager)...)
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
	return Merge(slices.DeleteFunc(reports, func(r Report) bool { return len(r.Managers) == 0 })...), errors.Join(failures...)
}

func locate(ctx context.Context, manager string) (urls []string) {
	if strings.Contains(manager, "://") {
		return []string{strings.TrimSuffix(strings.TrimSuffix(strings.TrimSuffix(manager, "/"), ".json"), "/status")}
	}
	host, port, _ := net.SplitHostPort(config.WithDefaultPort(manager))
	hosts := []string{host}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		hosts = []string{"localhost"}
	} else if found, err := net.DefaultResolver.LookupHost(ctx, host); err == nil && host != "localhost" {
		// Where there are two families, each manager is in both.
		if hosts = slices.DeleteFunc(slices.Clone(found), func(address string) bool { return strings.Contains(address, ":") }); len(hosts) == 0 {
			hosts = found
		}
	}
	for _, host := range hosts {
		urls = append(urls, "http://"+net.JoinHostPort(host, port))
	}
	return urls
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
	if response.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(response.Body, maxReport)).Decode(&report) != nil || len(report.Managers) == 0 {
		return Report{}, fmt.Errorf("%s answers %q, and not with a Berth manager's status", request.URL.Redacted(), response.Status)
	}
	report.Managers[0].Address = request.URL.Host
	return report, nil
}
