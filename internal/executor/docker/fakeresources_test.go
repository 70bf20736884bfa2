package docker

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/api/types/volume"

	"github.com/berth-ci/berth/internal/job"
)

// This file has the fake daemon's images, networks and volumes.

func (d *fakeDaemon) inspectImageLocked(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimSuffix(r.PathValue("image"), "/json")
	if found, ok := d.images[name]; ok {
		reply(w, found)
	} else {
		refuse(w, http.StatusNotFound, "No such image: %s", name)
	}
}

func (d *fakeDaemon) pullLocked(w http.ResponseWriter, r *http.Request) {
	named, err := reference.ParseNormalizedNamed(r.FormValue("fromImage"))
	if err != nil {
		refuse(w, http.StatusBadRequest, "%v", err)
		return
	}
	name := reference.FamiliarName(named) + ":" + r.FormValue("tag")
	found, ok := d.pullable[name]
	if !ok {
		refuse(w, http.StatusNotFound, "manifest for %s not found: manifest unknown: manifest unknown", name)
		return
	}
	d.images[name] = found
	reply(w, jsonstream.Message{Status: "Status: Downloaded newer image for " + name})
}

func (d *fakeDaemon) loadLocked(w http.ResponseWriter, r *http.Request) {
	var manifest []struct{ RepoTags []string }
	if err := json.Unmarshal([]byte(d.untar(r.Body)["manifest.json"]), &manifest); err != nil {
		reply(w, jsonstream.Message{Error: &jsonstream.Error{Message: err.Error()}})
		return
	}
	name := manifest[0].RepoTags[0]
	d.images[name] = image.InspectResponse{ID: "sha256:loaded"}
	reply(w, jsonstream.Message{Stream: "Loaded image: " + name})
}

func (d *fakeDaemon) commitLocked(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if d.isPodman() && r.ContentLength == 0 {
		refuse(w, http.StatusInternalServerError, "Decode(): EOF")
		return
	}
	if c := d.findLocked(query.Get("container")); c == nil || c.files[job.AgentProgram] == "" {
		refuse(w, http.StatusNotFound, "no container has the agent")
		return
	}
	name := strings.TrimPrefix(query.Get("repo"), "docker.io/library/") + ":" + query.Get("tag")
	d.images[name] = image.InspectResponse{ID: "sha256:committed"}
	reply(w, container.CommitResponse{ID: "sha256:committed"})
}

// createNetworkLocked makes a second network of one name, as Docker does before release 25. Podman refuses.
func (d *fakeDaemon) createNetworkLocked(w http.ResponseWriter, r *http.Request) {
	wanted := decode[network.CreateRequest](d.t, r)
	if d.isPodman() && slices.ContainsFunc(d.networks, func(each network.Summary) bool { return each.Name == wanted.Name }) {
		refuse(w, http.StatusInternalServerError, "network name %s already used: network already exists", wanted.Name)
		return
	}
	d.lastID++
	made := network.Network{ID: fmt.Sprintf("%012d-network", d.lastID), Name: wanted.Name, Labels: wanted.Labels, Options: wanted.Options}
	d.networks = append(d.networks, network.Summary{Network: made})
	reply(w, network.CreateResponse{ID: made.ID})
}

// serveBridge describes the default network of a daemon that has the setting "mtu": 1460.
func serveBridge(w http.ResponseWriter, _ *http.Request) {
	reply(w, network.Inspect{Network: network.Network{Name: "bridge", Options: map[string]string{"com.docker.network.driver.mtu": "1460"}}})
}

func (d *fakeDaemon) countNetworksLocked(name string) (count int) {
	for _, each := range d.networks {
		if each.Name == name {
			count++
		}
	}
	return count
}

// isLateCopyLocked reports whether an older network has the same name, and so has the containers.
func (d *fakeDaemon) isLateCopyLocked(i int) bool {
	return slices.ContainsFunc(d.networks[:i], func(older network.Summary) bool { return older.Name == d.networks[i].Name })
}

// copyNetwork does what a daemon does that finishes a request late, after it has been sent again.
func (d *fakeDaemon) copyNetwork() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.networks) == 1 {
		late := d.networks[0]
		late.ID += "-late"
		d.networks = append(d.networks, late)
	}
}

func (d *fakeDaemon) listNetworksLocked(w http.ResponseWriter, r *http.Request) {
	reply(w, slices.DeleteFunc(slices.Clone(d.networks), func(each network.Summary) bool { return !matchesFilters(r, each.Name, each.Labels) }))
}

func (d *fakeDaemon) disconnectLocked(_ http.ResponseWriter, r *http.Request) {
	if c := d.findLocked(decode[network.DisconnectRequest](d.t, r).Container); c != nil {
		c.network = ""
	}
}

// removeNetworkLocked refuses while a container on the network runs, and on Podman while one exists.
func (d *fakeDaemon) removeNetworkLocked(w http.ResponseWriter, r *http.Request) {
	wanted := r.PathValue("network")
	if count := d.countNetworksLocked(wanted); count > 1 {
		refuse(w, http.StatusBadRequest, "network %s is ambiguous (%d matches found based on name)", wanted, count)
		return
	}
	i := slices.IndexFunc(d.networks, func(each network.Summary) bool { return each.ID == wanted || each.Name == wanted })
	if i < 0 {
		refuse(w, http.StatusNotFound, "network %s not found", wanted)
		return
	}
	for _, c := range d.containers {
		isOnIt := c.network == d.networks[i].Name && !d.isLateCopyLocked(i)
		if isOnIt && (c.state.Running || d.isPodman()) {
			refuse(w, http.StatusForbidden, "error while removing network: network %s has active endpoints", wanted)
			return
		}
	}
	d.networks = slices.Delete(d.networks, i, i+1)
}

func (d *fakeDaemon) hasVolumeLocked(name string) bool {
	return slices.ContainsFunc(d.volumes, func(each volume.Volume) bool { return each.Name == name })
}

func (d *fakeDaemon) volumeInUseLocked(name string) bool {
	return slices.ContainsFunc(d.containers, func(c *fakeContainer) bool {
		return slices.ContainsFunc(c.mounts, func(point container.MountPoint) bool { return point.Name == name })
	})
}

func (d *fakeDaemon) createVolumeLocked(w http.ResponseWriter, r *http.Request) {
	wanted := decode[volume.CreateRequest](d.t, r)
	if d.hasVolumeLocked(wanted.Name) {
		refuse(w, http.StatusInternalServerError, "volume with name %s already exists: volume already exists", wanted.Name)
		return
	}
	made := volume.Volume{Name: wanted.Name, Labels: wanted.Labels}
	d.volumes = append(d.volumes, made)
	reply(w, made)
}

func (d *fakeDaemon) listVolumesLocked(w http.ResponseWriter, r *http.Request) {
	found := slices.DeleteFunc(slices.Clone(d.volumes), func(each volume.Volume) bool { return !matchesFilters(r, each.Name, each.Labels) })
	reply(w, volume.ListResponse{Volumes: found})
}

func (d *fakeDaemon) removeVolumeLocked(w http.ResponseWriter, r *http.Request) {
	switch name := r.PathValue("volume"); {
	case !d.hasVolumeLocked(name):
		refuse(w, http.StatusNotFound, "get %s: no such volume", name)
	case d.volumeInUseLocked(name):
		refuse(w, http.StatusConflict, "remove %s: volume is in use", name)
	default:
		d.volumes = slices.DeleteFunc(d.volumes, func(each volume.Volume) bool { return each.Name == name })
	}
}
