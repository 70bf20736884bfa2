package docker

import (
	"archive/tar"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/api/types/volume"

	"github.com/berth-ci/berth/internal/executor/docker/jobspec"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const fakeAgentProgram = "the agent's program"

type fakeContainer struct {
	container.CreateRequest
	id, name string
	created  time.Time
	state    container.State
	address  netip.Addr
	// network is the name of the one that it is connected to.
	network string
	mounts  []container.MountPoint
	// anonymousVolumes were made for this container.
	anonymousVolumes []string
	files            map[string]string
	log              string
}

func (c *fakeContainer) is(jobID int64, role string) bool {
	return c.Labels[jobspec.JobLabel] == strconv.FormatInt(jobID, 10) && c.Labels[jobspec.RoleLabel] == role
}

func (c *fakeContainer) jobID() int64 {
	id, _ := strconv.ParseInt(c.Labels[jobspec.JobLabel], 10, 64)
	return id
}

func (d *fakeDaemon) findLocked(nameOrID string) *fakeContainer {
	for _, c := range d.containers {
		if c.name == nameOrID || c.id == nameOrID {
			return c
		}
	}
	return nil
}

func (d *fakeDaemon) findRoleLocked(jobID int64, role string) *fakeContainer {
	for _, c := range d.containers {
		if c.is(jobID, role) {
			return c
		}
	}
	return nil
}

func (d *fakeDaemon) onContainer(serve func(http.ResponseWriter, *http.Request, *fakeContainer)) http.HandlerFunc {
	return d.locked(func(w http.ResponseWriter, r *http.Request) {
		if c := d.findLocked(r.PathValue("name")); c != nil {
			serve(w, r, c)
		} else {
			refuse(w, http.StatusNotFound, "No such container: %s", r.PathValue("name"))
		}
	})
}

func (d *fakeDaemon) createContainerLocked(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Query().Get("name")
	if name != "" && d.findLocked(name) != nil {
		if d.isPodman() {
			refuse(w, http.StatusInternalServerError, "container create: creating container storage: that name is already in use")
		} else {
			refuse(w, http.StatusConflict, "Conflict. The container name %q is already in use", "/"+name)
		}
		return
	}
	d.lastID++
	c := &fakeContainer{
		CreateRequest: decode[container.CreateRequest](d.t, r),
		id:            fmt.Sprintf("%012d-%s", d.lastID, roleInName.FindString(name)),
		name:          name,
		created:       time.Now(),
		state:         container.State{Status: container.StateCreated},
		address:       netip.AddrFrom4([4]byte{192, 0, 2, byte(d.lastID)}),
		files:         map[string]string{},
	}
	if c.Image == "sha256:agent" {
		c.files[job.AgentProgram] = fakeAgentProgram
	}
	if c.Image == "sha256:step-runner" {
		c.files[job.StepRunnerInImage] = fakeStepRunner
	}
	if c.HostConfig == nil {
		c.HostConfig = &container.HostConfig{}
	}
	c.network = string(c.HostConfig.NetworkMode)
	d.mountLocked(c)
	d.containers = append(d.containers, c)
	reply(w, container.CreateResponse{ID: c.id})
}

func (d *fakeDaemon) mountLocked(c *fakeContainer) {
	for i, wanted := range c.HostConfig.Mounts {
		made := volume.Volume{Name: wanted.Source}
		if made.Name == "" {
			made.Name = fmt.Sprintf("%s-volume-%d", c.id, i)
			c.anonymousVolumes = append(c.anonymousVolumes, made.Name)
		}
		if wanted.VolumeOptions != nil && (wanted.Source == "" || !d.isPodman()) {
			made.Labels = wanted.VolumeOptions.Labels
		}
		if !d.hasVolumeLocked(made.Name) {
			d.volumes = append(d.volumes, made)
		}
		c.mounts = append(c.mounts, container.MountPoint{Name: made.Name, Destination: wanted.Target})
	}
}

func (d *fakeDaemon) listContainersLocked(w http.ResponseWriter, r *http.Request) {
	var found []container.Summary
	for _, c := range d.containers {
		if matchesFilters(r, c.name, c.Labels) {
			found = append(found, container.Summary{ID: c.id, Names: []string{"/" + c.name}, Labels: c.Labels, State: c.state.Status, Created: c.created.Unix()})
		}
	}
	reply(w, found)
}

func (*fakeDaemon) inspectLocked(w http.ResponseWriter, _ *http.Request, c *fakeContainer) {
	endpoint := &network.EndpointSettings{}
	if c.state.Running {
		endpoint.IPAddress = c.address
	}
	reply(w, container.InspectResponse{
		ID: c.id, Name: "/" + c.name, State: &c.state, Config: c.Config, HostConfig: c.HostConfig, Mounts: c.mounts,
		NetworkSettings: &container.NetworkSettings{Networks: map[string]*network.EndpointSettings{c.network: endpoint}},
	})
}

// startLocked also starts a container that has exited, as a real daemon does.
func (d *fakeDaemon) startLocked(w http.ResponseWriter, _ *http.Request, c *fakeContainer) {
	if c.state.Running {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	if count := d.countNetworksLocked(c.network); count > 1 {
		refuse(w, http.StatusBadRequest, "network %s is ambiguous (%d matches found on name)", c.network, count)
		return
	}
	c.state = container.State{Status: container.StateRunning, Running: true}
	// A job's code can run once both its helper and its build container do.
	helper, build := d.findRoleLocked(c.jobID(), jobspec.HelperRole), d.findRoleLocked(c.jobID(), jobspec.BuildRole)
	if (c == helper || c == build) && helper != nil && build != nil && helper.state.Running && build.state.Running {
		d.starts[c.jobID()]++
		delete(helper.files, job.PlanFile)
	}
}

func (d *fakeDaemon) killLocked(w http.ResponseWriter, _ *http.Request, c *fakeContainer) {
	if !c.state.Running {
		refuse(w, http.StatusConflict, "container %s is not running", c.id)
		return
	}
	d.exitLocked(c, 137)
}

// stop takes a second, which an agent needs to flush its log.
func (d *fakeDaemon) stop(w http.ResponseWriter, r *http.Request) {
	time.Sleep(time.Second)
	d.onContainer(func(_ http.ResponseWriter, _ *http.Request, c *fakeContainer) {
		if c.state.Running {
			d.finishLocked(c, job.Outcome{Interrupted: true, Failure: job.Failf(gitlab.SystemFailure, "%v", job.ErrInterrupted)})
		}
	})(w, r)
}

func (d *fakeDaemon) finishLocked(helper *fakeContainer, outcome job.Outcome) {
	helper.files[job.DockerOutcomeFile] = string(outcome.Encode())
	d.exitLocked(helper, 0)
}

func (d *fakeDaemon) exitLocked(c *fakeContainer, code int) {
	c.state = container.State{Status: container.StateExited, ExitCode: code}
	if c.HostConfig.AutoRemove {
		d.removeLocked(c, true)
	}
	d.notifyLocked()
}

func (d *fakeDaemon) notifyLocked() {
	close(d.changed)
	d.changed = make(chan struct{})
}

func (d *fakeDaemon) renameLocked(w http.ResponseWriter, r *http.Request, c *fakeContainer) {
	name := r.URL.Query().Get("name")
	if d.findLocked(name) != nil {
		refuse(w, http.StatusConflict, "Conflict. The container name %q is already in use", "/"+name)
		return
	}
	c.name = name
}

func (d *fakeDaemon) deleteLocked(w http.ResponseWriter, r *http.Request, c *fakeContainer) {
	if c.state.Running && r.FormValue("force") != "1" {
		refuse(w, http.StatusConflict, "cannot remove container %q: container is running", "/"+c.name)
		return
	}
	d.removeLocked(c, r.FormValue("v") == "1")
}

func (d *fakeDaemon) removeLocked(c *fakeContainer, withVolumes bool) {
	c.state = container.State{Status: container.StateRemoving}
	d.containers = slices.DeleteFunc(d.containers, func(each *fakeContainer) bool { return each == c })
	d.volumes = slices.DeleteFunc(d.volumes, func(each volume.Volume) bool {
		return withVolumes && slices.Contains(c.anonymousVolumes, each.Name) && !d.volumeInUseLocked(each.Name)
	})
	d.notifyLocked()
}

// wait sends its headers at once, and its body when the container has reached the condition.
func (d *fakeDaemon) wait(w http.ResponseWriter, r *http.Request) {
	var c *fakeContainer
	d.edit(func() { c = d.findLocked(r.PathValue("name")) })
	if c == nil {
		refuse(w, http.StatusNotFound, "No such container: %s", r.PathValue("name"))
		return
	}
	_ = http.NewResponseController(w).Flush()
	untilRemoved := r.FormValue("condition") == string(container.WaitConditionRemoved)
	for {
		d.mu.Lock()
		state, changed := c.state, d.changed
		d.mu.Unlock()
		if state.Status == container.StateRemoving || !untilRemoved && !state.Running {
			reply(w, container.WaitResponse{StatusCode: int64(state.ExitCode)})
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

// attach plays a container of the manager's own. It echoes its input, and exits when that closes or falls silent.
func (d *fakeDaemon) attach(w http.ResponseWriter, r *http.Request) {
	var c *fakeContainer
	d.edit(func() { c = d.findLocked(r.PathValue("name")) })
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		d.t.Error(err)
		return
	}
	defer conn.Close()
	defer d.edit(func() { d.exitLocked(c, 0) })
	fmt.Fprint(conn, "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
	for input := make([]byte, 256); ; {
		_ = conn.SetDeadline(time.Now().Add(job.HeartbeatTimeout))
		n, err := conn.Read(input)
		if err != nil {
			return
		}
		writeFrame(conn, string(input[:n]))
	}
}

// writeFrame writes text as a container's standard output.
func writeFrame(w io.Writer, text string) {
	header := binary.BigEndian.AppendUint32([]byte{byte(stdcopy.Stdout), 0, 0, 0}, uint32(len(text)))
	_, _ = w.Write(append(header, text...))
}

func readLogs(w http.ResponseWriter, _ *http.Request, c *fakeContainer) { writeFrame(w, c.log) }

func (d *fakeDaemon) writeFilesLocked(_ http.ResponseWriter, r *http.Request, c *fakeContainer) {
	for name, text := range d.untar(r.Body) {
		c.files[path.Join(r.URL.Query().Get("path"), name)] = text
	}
}

func (d *fakeDaemon) untar(tarball io.Reader) map[string]string {
	files := map[string]string{}
	for archive := tar.NewReader(tarball); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return files
		}
		if err != nil {
			d.t.Errorf("the daemon got a damaged archive: %v", err)
			return files
		}
		text, _ := io.ReadAll(archive) // Next reports it
		files[header.Name] = string(text)
	}
}

func readFile(w http.ResponseWriter, r *http.Request, c *fakeContainer) {
	name := r.FormValue("path")
	text, found := c.files[name]
	if !found {
		refuse(w, http.StatusNotFound, "Could not find the file %s in container %s", name, c.id)
		return
	}
	stat, _ := json.Marshal(container.PathStat{Name: path.Base(name), Size: int64(len(text))})
	w.Header().Set("X-Docker-Container-Path-Stat", base64.StdEncoding.EncodeToString(stat))
	archive := tar.NewWriter(w)
	_ = archive.WriteHeader(&tar.Header{Name: path.Base(name), Size: int64(len(text))})
	fmt.Fprint(archive, text)
	_ = archive.Close()
}

// The rest is for tests, to look at a job's containers and to play their processes.

// change edits the job's container of that role.
func (d *fakeDaemon) change(jobID int64, role string, change func(*fakeContainer)) {
	d.t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.findRoleLocked(jobID, role)
	if c == nil {
		d.t.Fatalf("job %d has no %s container", jobID, role)
	}
	change(c)
}

// container returns a copy of the job's container of that role.
func (d *fakeDaemon) container(role string) (copied fakeContainer) {
	d.t.Helper()
	d.change(jobID, role, func(c *fakeContainer) {
		copied = *c
		copied.files = maps.Clone(c.files)
	})
	return copied
}

func (d *fakeDaemon) finish(jobID int64, outcome job.Outcome) {
	d.t.Helper()
	d.change(jobID, jobspec.HelperRole, func(c *fakeContainer) { d.finishLocked(c, outcome) })
}

func (d *fakeDaemon) exit(jobID int64, role string, code int, log string) {
	d.t.Helper()
	d.change(jobID, role, func(c *fakeContainer) {
		c.log = log
		d.exitLocked(c, code)
	})
}

func (d *fakeDaemon) exitOutOfMemory(jobID int64, role string) {
	d.t.Helper()
	d.change(jobID, role, func(c *fakeContainer) {
		d.exitLocked(c, 137)
		c.state.OOMKilled = true
	})
}

func (d *fakeDaemon) remove(jobID int64, role string) {
	d.t.Helper()
	d.change(jobID, role, func(c *fakeContainer) { d.removeLocked(c, true) })
}

func (d *fakeDaemon) startsOf(jobID int64) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.starts[jobID]
}

// isRunning reports whether the job's helper and its build container both run.
func (d *fakeDaemon) isRunning(jobID int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	helper, build := d.findRoleLocked(jobID, jobspec.HelperRole), d.findRoleLocked(jobID, jobspec.BuildRole)
	return helper != nil && helper.state.Running && build != nil && build.state.Running
}

// objectsOf names the job's containers, networks and volumes.
func (d *fakeDaemon) objectsOf(jobID int64) (names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	add := func(name string, labels map[string]string) {
		if labels[jobspec.JobLabel] == strconv.FormatInt(jobID, 10) {
			names = append(names, name)
		}
	}
	for _, each := range d.containers {
		add(each.name, each.Labels)
	}
	for _, each := range d.networks {
		add(each.Name, each.Labels)
	}
	for _, each := range d.volumes {
		add(each.Name, each.Labels)
	}
	return names
}
