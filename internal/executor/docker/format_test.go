package docker

import (
	"maps"
	"testing"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/job"
)

// Managers of other releases find each other and their jobs by these names, labels and files, so the tests spell them out.

func TestAJobInTheFirstFormatIsAdopted(t *testing.T) {
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		add := func(name string, labels, files map[string]string) *fakeContainer {
			labels["berth-ci.github.io/runner"] = "owner"
			c := &fakeContainer{id: "id-of-" + name, name: name, state: container.State{Status: container.StateRunning, Running: true}, files: files}
			c.Config = &container.Config{Labels: labels}
			c.HostConfig = &container.HostConfig{}
			d.edit(func() { d.containers = append(d.containers, c) })
			return c
		}
		heartbeat := add("berth-owner-beacon-old", map[string]string{"berth-ci.github.io/role": "beacon", "berth-ci.github.io/manager": "old"}, nil)
		add("berth-owner-9-build", map[string]string{"berth-ci.github.io/role": "build", "berth-ci.github.io/job": "9"}, nil)
		helper := add("berth-owner-9-helper-old", map[string]string{
			"berth-ci.github.io/role": "helper",
			"berth-ci.github.io/job":  "9",
			"berth-ci.github.io/seat": `{"project_id":3,"number":2,"in_project":1}`,
		}, map[string]string{"/berth-plan/record": `{"version":1,"id":9,"token":"old-token"}`})

		m := d.open()
		m.wantNoAdoption()
		equal(t, "whether its concurrent ids are used", m.UsedConcurrentIDs().Has(job.ConcurrentIDs{ProjectID: 3, Number: 2, InProject: 1}), true)

		d.edit(func() { d.removeLocked(heartbeat, true) })
		adopted := m.adoptJob()
		adopted.awaitStart()
		equal(t, "the token", adopted.Record().Token, "old-token")
		d.edit(func() {
			helper.files["/berth/outcome"] = `{"reported":true}`
			d.exitLocked(helper, 0)
		})
		outcome, _ := adopted.result()
		equal(t, "the outcome", outcome, job.Outcome{Reported: true})
		adopted.removeAll()
	})
}

func TestContainersKeepTheFirstFormatsNamesAndLabels(t *testing.T) {
	const prefix = "berth-ci.github.io/"
	onDocker(t, func(t *testing.T, d *fakeDaemon) {
		m := d.open()
		m.start(withService)
		got := map[string]map[string]string{}
		d.edit(func() {
			for _, c := range d.containers {
				got[c.name] = maps.Clone(c.Labels)
				delete(got[c.name], jobspec.PlanDigestLabel) // which the first release ignores
			}
		})
		equal(t, "the labels by container", got, map[string]map[string]string{
			"berth-owner-beacon-" + m.managerID: {prefix + "runner": "owner", prefix + "role": "beacon", prefix + "manager": m.managerID},
			"berth-owner-9-helper-" + m.managerID: {
				prefix + "runner": "owner", prefix + "job": "9", prefix + "role": "helper",
				prefix + "seat": `{"project_id":0,"number":0,"in_project":0}`, prefix + "network-mode": "berth-owner-9",
			},
			"berth-owner-9-build": {prefix + "runner": "owner", prefix + "job": "9", prefix + "role": "build", prefix + "image": buildImage},
			"berth-owner-9-service-0": {
				prefix + "runner": "owner", prefix + "job": "9", prefix + "role": "service",
				prefix + "image": serviceImage, prefix + "service": "db",
			},
		})
	})
}
