package docker

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
)

func TestTheAgentIsToldWhereAServiceListens(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		running := d.open().start(withService)
		address := d.container(jobspec.ServiceRole).address.String()
		equal(t, "the endpoints", d.agentsLaunch().Endpoints[0], []string{address + ":5432"})
		if hosts := d.container(jobspec.BuildRole).HostConfig.ExtraHosts; !slices.Contains(hosts, "db:"+address) {
			t.Errorf("the build container's hosts are %q", hosts)
		}
		running.succeed()
	})
}

func TestAServiceOnTheHostsNetworkListensOnLoopback(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		running := d.open(`network_mode = "host"`).start(withService)
		equal(t, "the endpoints", d.agentsLaunch().Endpoints[0], []string{"127.0.0.1:5432"})
		running.succeed()
	})
}

func TestTheAgentIsToldOfAServiceThatEnds(t *testing.T) {
	for _, c := range []struct {
		name     string
		end      func(*fakeDaemon)
		want     string
		isNotice bool
	}{
		{
			"it fails", func(d *fakeDaemon) { d.exit(jobID, jobspec.ServiceRole, 1, "bad password "+jobToken+"\n") },
			"The service db (postgres:17) ended with exit code 1. Its last lines:\nbad password [MASKED]", true,
		},
		{
			"it runs out of memory", func(d *fakeDaemon) { d.exitOutOfMemory(jobID, jobspec.ServiceRole) },
			"The service db (postgres:17) ended with exit code 137: the db container ran out of memory at its limit of 256Mi. " +
				"Raise service_memory in the runner's [runners.docker]", true,
		},
		{
			"it succeeds", func(d *fakeDaemon) { d.exit(jobID, jobspec.ServiceRole, 0, "") },
			"The service db (postgres:17) ended with exit code 0", false,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			onDocker(t, func(t *testing.T, d *fakeDaemon) {
				running := d.open(`service_memory = "256m"`).start(withService)
				c.end(d)
				synctest.Wait()
				equal(t, "the ended services", job.DecodeEndedServices(d.helperFile(job.DockerEndedServicesFile)), job.EndedServices{0: c.want})
				equal(t, "whether it is the notice", d.helperFile(job.DockerNoticeFile) == c.want, c.isNotice)
				running.succeed()
			})
		})
	}
}

func TestServiceLogsAreCopiedOnlyWhenAskedForAndChanged(t *testing.T) {
	const line = "2026-01-02T03:04:05Z ready\n"
	for debug, want := range map[string]string{"true": "db " + line, "false": ""} {
		onDocker(t, func(t *testing.T, d *fakeDaemon) {
			running := d.open().start(withService, withVariable("CI_DEBUG_SERVICES", debug))
			writes := d.count("write helper")
			d.change(jobID, jobspec.ServiceRole, func(c *fakeContainer) { c.log = line })
			time.Sleep(5 * job.ServiceLogInterval)
			equal(t, "the logs", d.helperFile(job.DockerServiceLogsFile), want)
			equal(t, "writes", d.count("write helper")-writes, strings.Count(want, "\n"))
			running.succeed()
		})
	}
}

func TestTheAgentIsToldOfABuildContainerThatEndsWithoutIt(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		d.open().start()
		wasTold := func() bool {
			_, found := d.container(jobspec.HelperRole).files[job.BuildEndedFile]
			return found
		}
		d.exit(jobID, jobspec.BuildRole, 1, "")
		synctest.Wait()
		equal(t, "told at once", wasTold(), false)
		time.Sleep(time.Second)
		equal(t, "told after a second", wasTold(), true)
	})
}
