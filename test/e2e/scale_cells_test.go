//go:build e2e && release

package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/test/figure"
	"github.com/berth-ci/berth/test/rig"
)

const roomForAllCells = "pods: 100000, requests.memory: 100Ti"

// Each cell stands for a cluster, with a connection, watches, a namespace and a quota of its own.
func TestScaleOfCellsInManyClusters(t *testing.T) {
	for _, count := range tenthAndAll(500) {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			s := newSimWithoutManager(t, 1)
			s.grantEverywhere("")
			s.writeKubeconfigs(count)
			s.createCellNamespaces(count)
			table := fmt.Sprintf("kubernetes.kubeconfig = '%s/cell${CELL}'\nkubernetes.namespace = '%s-${CELL}'", s.Dir, s.namespace)
			s.measureCells(count, "with a connection and a quota each", table, s.runInAnyNamespace)
		})
	}
}

// The cells share their watches and one quota, as those of a cluster's node pools do.
func TestScaleOfCellsInOneNamespace(t *testing.T) {
	for _, count := range tenthAndAll(500) {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			s := newSimWithoutManager(t, count)
			s.quota("ci", roomForAllCells, "")
			s.measureCells(count, "on one quota", "kubernetes.node_selector = {pool = '${CELL}'}", func(jobs int) {
				s.enqueue(jobs)
				s.finish(jobs)
			})
		})
	}
}

// measureCells starts a manager with that many cells, and spreads jobs over them.
func (s *sim) measureCells(count int, where, cellTable string, run func(jobs int)) {
	s.manager = s.Start(rig.Config{
		Concurrent: 20,
		Runner:     "request_concurrency = 4\ncell_policy = 'spread'",
		// All cells share the limit of their one real cluster.
		Table: smallJobs + "scheduler_name = 'none'\npoll_timeout = 900\napi_qps = 5000",
		Tail:  fmt.Sprintf("[[runners.cells]]\nname = 'c'\ncount = %d\n%s", count, cellTable),
	}, "--profiling", "--listen-address", "127.0.0.1:0")
	group := managerGroup{cluster: s.cluster, managers: []*rig.Manager{s.manager}}
	s.eventually("all cells to take jobs", func() bool { return int(group.gauge(`berth_cell_state\{[^}]*state="taking"\}`)) == count })

	run(count) // a cell's first job also costs its standing claim
	each, rate := group.jobCost(scaled(200), run)
	idle := group.idleCost()
	figure.Record(s.T, "At scale", fmt.Sprintf("%d cells %s", count, where), "Result",
		"%.0f jobs a second, each for %.1f API requests and %.1f ms of CPU more than idle; idle, %.2f ms of CPU a second for each cell, and %.0f MiB",
		rate, each.requests, each.milliseconds()-idle.milliseconds()/rate, idle.milliseconds()/float64(count), group.residentMiB())
}

// writeKubeconfigs gives each cell a certificate file that differs, since client-go shares a connection among equal TLS settings.
func (s *sim) writeKubeconfigs(count int) {
	kubeconfig, err := os.ReadFile(s.Dir + "/kubeconfig")
	if err != nil {
		s.T.Fatal(err)
	}
	authority := command(s.T, "cat", testbedDir+"/ca.crt")
	for number := 1; number <= count; number++ {
		file := fmt.Sprint(s.Dir, "/ca", number)
		writeFile(s.T, file, authority+strings.Repeat("\n", number))
		writeFile(s.T, fmt.Sprint(s.Dir, "/cell", number), strings.Replace(string(kubeconfig), testbedDir+"/ca.crt", file, 1))
	}
}

// createCellNamespaces leaves them to go with the test bed. Deleting hundreds would keep the cluster busy during the next benchmarks.
func (s *sim) createCellNamespaces(count int) {
	var objects strings.Builder
	for number := 1; number <= count; number++ {
		fmt.Fprintf(&objects, `---
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s-%[2]d}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: %[1]s, namespace: %[1]s-%[2]d}, spec: {hard: {%[3]s}}}
`, s.namespace, number, roomForAllCells)
	}
	anywhere := s.inNamespace("")
	anywhere.kubectlWith(objects.String(), "create", "--validate=false", "-f", "-")
	s.eventually("each quota to have a status, and each namespace an account", func() bool {
		quotas := anywhere.kubectl("get", "quota", "--all-namespaces", "--field-selector", "metadata.name="+s.namespace, "-o", "jsonpath={.items[*].status.used.pods}")
		accounts := anywhere.kubectl("get", "serviceaccounts", "--all-namespaces", "--field-selector", "metadata.name=default", "--no-headers")
		return len(strings.Fields(quotas)) == count && strings.Count(accounts, s.namespace+"-") == count
	})
}

// inNamespace returns a sim that can run kubectl there, and report on that namespace's pods.
func (s *sim) inNamespace(name string) *sim {
	there := *s.cluster
	there.namespace = name
	return &sim{cluster: &there, api: s.api}
}

// runInAnyNamespace queues jobs, ends each as soon as it has a pod, and waits until the manager has deleted them all.
func (s *sim) runInAnyNamespace(jobs int) {
	client, err := metadata.NewForConfigAndClient(&rest.Config{Host: apiServer}, s.api)
	if err != nil {
		s.T.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(s.T.Context(), rig.Patience+time.Duration(jobs)*100*time.Millisecond)
	defer cancel()
	var agents errgroup.Group
	s.enqueue(jobs)
	// A first watch begins with the pods that there are. The API server ends one that falls behind.
	for version, deleted := "", 0; deleted < jobs; {
		options := metav1.ListOptions{LabelSelector: jobpod.OwnerLabel + "=" + string(s.owner()), ResourceVersion: version}
		pods, err := client.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Watch(ctx, options)
		if err != nil {
			s.T.Fatalf("after %d jobs: %v", deleted, err)
		}
		for event := range pods.ResultChan() {
			pod, ok := event.Object.(*metav1.PartialObjectMetadata)
			if !ok {
				break
			}
			version = pod.ResourceVersion
			if event.Type == watch.Added {
				agents.Go(func() error { return s.playAgent(ctx, pod.ObjectMeta) })
			}
			if event.Type == watch.Deleted {
				deleted++
			}
			if deleted == jobs {
				break
			}
		}
		pods.Stop()
	}
	if err := agents.Wait(); err != nil {
		s.T.Fatal(err)
	}
}

// playAgent reports a pod as running, its job as done, and then its agent as ended.
func (s *sim) playAgent(ctx context.Context, pod metav1.ObjectMeta) error {
	there := s.inNamespace(pod.Namespace)
	there.report(pod.Name, `{"running": {}}`)
	defer there.report(pod.Name, fmt.Sprintf(`{"terminated": {"exitCode": 0, "message": %q}}`, job.Outcome{Reported: true}.Encode()))
	stored, _ := s.jobs.LoadAndDelete(pod.Labels[jobpod.JobLabel])
	queued := stored.(rig.Job)
	return s.gitLab.Job(queued.ID(), queued.Token()).Finish(ctx, gitlab.Update{State: gitlab.Success})
}
