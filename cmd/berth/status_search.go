package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/kubeapi"
	"github.com/berth-ci/berth/internal/status"
)

// servicesFileName is the file beside the config in which the chart lists its release's headless Services, as a host:port on each line.
const servicesFileName = ".manager_services"

// managerSearchFlags say which managers `berth status` and `berth why` ask.
type managerSearchFlags struct {
	config  *string
	cluster config.Kubernetes
}

func addManagerSearchFlags(cmd *cobra.Command) *managerSearchFlags {
	flags := &managerSearchFlags{config: configFlag(cmd)}
	addNamespaceFlags(cmd, &flags.cluster)
	return flags
}

// managerSearch is where to look for managers. It has a namespace, or addresses, or the local manager's address.
type managerSearch struct {
	namespace *kubeapi.Client
	addresses []string
	local     string
	// services lead to the other managers of the local one's release.
	services []string
}

// open makes no call.
func (f *managerSearchFlags) open(addresses []string) (search managerSearch, err error) {
	switch {
	case f.cluster.Namespace != "" && len(addresses) > 0:
		return search, errors.New("give either --namespace or the managers' addresses, not both")
	case f.cluster.Namespace != "":
		search.namespace, err = kubeapi.NewDialer(slog.New(slog.DiscardHandler), prometheus.NewRegistry()).Dial(kubeapi.AddressOf(&f.cluster))
		return search, err
	case f.cluster.Context != "" || f.cluster.Kubeconfig != "":
		return search, errNeedsNamespace
	case len(addresses) > 0:
		return managerSearch{addresses: addresses}, nil
	}
	search.local = localManagerAddress(*f.config)
	if !config.RunsInPod() {
		return search, nil
	}
	services, err := os.ReadFile(filepath.Join(filepath.Dir(*f.config), servicesFileName))
	if errors.Is(err, fs.ErrNotExist) {
		return search, nil
	}
	search.services = strings.Fields(string(services))
	return search, err
}

// localManagerAddress returns where a manager with this environment and config listens. The config need not exist, or be valid.
func localManagerAddress(configPath string) string {
	if address := os.Getenv("LISTEN_ADDRESS"); address != "" {
		return address
	}
	data, _ := config.ReadFile(configPath)
	cfg := config.Examine(configPath, data, config.ExamineOptions{Purpose: config.ForCheck}).Config
	if cfg != nil && cfg.ListenAddress != "" {
		return cfg.ListenAddress
	}
	return "localhost"
}

// fleetAnswers have at least one report.
type fleetAnswers struct {
	status.Answers
	// own is the local manager's part of them. It is nil if addresses or a namespace were given.
	own *status.Answers
}

// ask finds the managers anew, and asks each for the path. It fails if none answers, and writes a notice if it may have missed some.
func (s managerSearch) ask(ctx context.Context, path string, notices io.Writer) (answers fleetAnswers, err error) {
	var advice string
	switch {
	case s.namespace != nil:
		answers.Answers, err = askPods(ctx, s.namespace, path)
		advice = " through the API server"
	case s.local == "":
		answers.Answers = status.Ask(ctx, status.Endpoints(ctx, s.addresses), path)
		advice = "; each needs a listen_address"
	default:
		answers.own = new(status.Ask(ctx, status.Endpoints(ctx, []string{s.local}), path))
		answers.Answers = answers.own.With(status.Ask(ctx, s.otherManagers(ctx, notices), path))
		advice = " on this machine. For managers in Kubernetes, add --namespace; for others, give their addresses. One that runs here needs a listen_address"
	}
	if err == nil && len(answers.Reports) == 0 {
		err = fmt.Errorf("no manager answers%s: %w", advice, answers.Missing())
	}
	return answers, err
}

// otherManagers returns those of the local manager's release, which include itself.
func (s managerSearch) otherManagers(ctx context.Context, notices io.Writer) []status.Endpoint {
	const (
		onlyOwn = "Only this pod's manager is asked, and it knows only its own jobs."
		advice  = "To ask all, run the command with --namespace from your own machine."
	)
	managers, unresolved := status.BehindServices(ctx, net.DefaultResolver.LookupHost, s.services)
	names := strings.Join(unresolved, ", ")
	switch {
	case len(unresolved) > 0 && len(managers) > 0:
		printLine(notices, "DNS has no address for %s, so any other managers there are not asked. %s", names, advice)
	case len(unresolved) > 0:
		printLine(notices, "DNS has no address for %s. %s %s", names, onlyOwn, advice)
	case len(managers) == 0 && config.RunsInPod():
		printLine(notices, "%s %s", onlyOwn, advice)
	}
	return managers
}
