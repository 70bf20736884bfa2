package jobspec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/job"
)

var sharedVolume = volume{target: job.SharedDir, lifetime: forJob}

// WantsNetwork reports whether the job gets a network of its own. Links reach only containers on the daemon's bridge.
func (j Job) WantsNetwork() bool {
	forServices := len(j.Plan.Services) > 0 && len(j.settings.Links) == 0 && !j.prefersBridge()
	return j.settings.NetworkMode == "" && (j.Plan.OwnNetwork || forServices)
}

// Network describes the job's own network. bridgeOptions are those of the daemon's bridge.
func (j Job) Network(manager string, bridgeOptions map[string]string) client.NetworkCreateOptions {
	options := client.NetworkCreateOptions{Labels: j.labels(""), EnableIPv6: &j.settings.EnableIPv6}
	options.Labels[ManagerLabel] = manager
	if mtu := cmp.Or(j.settings.NetworkMTU, loweredMTU(bridgeOptions)); mtu > 0 {
		options.Options = map[string]string{mtuOption: strconv.Itoa(mtu)}
	}
	return options
}

// Helper describes the container that runs the agent. It holds the job's record and its volumes, so it is made first and removed last.
func (j Job) Helper(agentImage, manager string, ownNetwork bool) client.ContainerCreateOptions {
	mode := container.NetworkMode(j.settings.NetworkMode)
	if ownNetwork {
		mode = container.NetworkMode(j.NetworkName())
	}
	spec := j.baseContainer(j.HelperName(manager), HelperRole, mode)
	ids, _ := json.Marshal(j.Plan.Record.ConcurrentIDs)
	spec.Config.Labels[ConcurrentIDsLabel] = string(ids)
	spec.Config.Labels[NetworkModeLabel] = string(mode)
	spec.Config.Image = agentImage
	spec.Config.Entrypoint = []string{job.AgentProgram, "docker"}
	spec.Config.User = "0:0"
	if mode.IsUserDefined() { // where a host name resolves, it must lead only to the build container
		spec.Config.Hostname = j.hostname() + "-helper"
	}
	host := spec.HostConfig
	host.Resources = j.helperResources
	host.SecurityOpt = j.settings.SecurityOpt
	// The job's hooks run here, so it has no more rights than the build container, but for handing files over.
	host.CapAdd = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER"}

	own := []volume{sharedVolume}
	hasCachesOnDisk := j.executorInfo.CacheDir == projectCacheDir && slices.ContainsFunc(j.Plan.Caches, job.Cache.OnDisk)
	if hasCachesOnDisk || isWithin(j.Plan.ArchivesDir, projectCacheDir) {
		own = append(own, volume{target: projectCacheDir, lifetime: forProject})
	}
	j.mount(host, nil, own...)
	return spec
}

// Service describes the service at that position.
func (j Job) Service(position int, found image.InspectResponse, helper container.InspectResponse) client.ContainerCreateOptions {
	wanted, settings := j.Plan.Services[position], j.settings
	spec := j.jobContainer(j.NetworkName()+"-"+job.ServiceMarker(position), ServiceRole, wanted, found, helper)
	names := slices.Concat(wanted.Aliases, wanted.Hostnames)
	label := "svc-" + strconv.Itoa(position)
	if len(names) > 0 {
		label = names[0]
	}
	spec.Config.Labels[ServiceLabel] = j.Plan.Record.Mask(label)
	spec.Config.Entrypoint = wanted.Entrypoint
	spec.Config.Cmd = wanted.Command
	spec.Config.Hostname = ""
	if j.ServiceProcess(position, found) != nil {
		spec.Config.Entrypoint = []string{job.ServiceAgent, "exec"}
		spec.Config.Cmd = nil
	}

	host := spec.HostConfig
	host.Resources = j.serviceResources
	host.SecurityOpt = settings.ServicesSecurityOpt
	host.Tmpfs = settings.ServicesTmpfs
	privileged := settings.Privileged
	if settings.ServicesPrivileged != nil {
		privileged = *settings.ServicesPrivileged
	}
	host.Privileged = privileged && config.AllowsImage(settings.AllowedPrivilegedServices, wanted.Image)
	for _, pattern := range slices.Sorted(maps.Keys(j.serviceDevices)) {
		if config.AllowsImage([]string{pattern}, wanted.Image) {
			host.Devices = slices.Concat(host.Devices, j.serviceDevices[pattern])
		}
	}
	j.mount(host, helper.Mounts)
	if j.inOwnNetwork(helper) {
		spec.NetworkingConfig = endpoint(host.NetworkMode, &network.EndpointSettings{Aliases: names})
	}
	return spec
}

// StartedService is a service's container. The address is invalid if it has none.
type StartedService struct {
	ID      string
	Address netip.Addr
}

// Build describes the container that runs the scripts.
func (j Job) Build(found image.InspectResponse, helper container.InspectResponse, services []StartedService) client.ContainerCreateOptions {
	wanted, settings := j.Plan.Build, j.settings
	spec := j.jobContainer(j.BuildName(), BuildRole, wanted, found, helper)
	spec.Config.User = cmp.Or(settings.User, wanted.User)
	spec.Config.Entrypoint = []string{"sh", "-c", job.AwaitAgent + " build"}
	if len(Entrypoint(wanted, found)) > 0 {
		spec.Config.Entrypoint = []string{"sh", "-c", job.AwaitAgent + " enter"}
	}

	host := spec.HostConfig
	host.Resources = j.buildResources
	host.SecurityOpt = settings.SecurityOpt
	host.Tmpfs = settings.Tmpfs
	host.Privileged = settings.Privileged && config.AllowsImage(settings.AllowedPrivilegedImages, wanted.Image)
	host.GroupAdd = settings.GroupAdd
	host.Sysctls = settings.Sysctls
	host.Links = settings.Links
	host.IpcMode = container.IpcMode(settings.IPCMode)
	host.PidMode = container.PidMode(settings.PIDMode)
	j.mount(host, helper.Mounts, sharedVolume)
	// On a network that jobs share, their services' aliases would clash.
	// And unless a job asks for a network, its script may look for its services in /etc/hosts, as under gitlab-runner.
	ownNetwork := j.inOwnNetwork(helper)
	if (!ownNetwork || !j.Plan.OwnNetwork) && !host.NetworkMode.IsContainer() {
		host.ExtraHosts = append(j.serviceHosts(services), host.ExtraHosts...)
	}
	own := &network.EndpointSettings{MacAddress: network.HardwareAddr(j.mac)}
	if ownNetwork {
		own.Aliases = j.buildAliases(spec.Config.Hostname)
	}
	if ownNetwork || j.mac != nil {
		spec.NetworkingConfig = endpoint(host.NetworkMode, own)
	}
	return spec
}

// StepRunner describes the container from which that program is copied. It never runs, but the daemon wants a command.
func (j Job) StepRunner(found image.InspectResponse) client.ContainerCreateOptions {
	return client.ContainerCreateOptions{
		Name:       j.NetworkName() + "-" + StepRunnerRole,
		Config:     &container.Config{Image: found.ID, Entrypoint: []string{job.StepRunnerInImage}, Labels: j.labels(StepRunnerRole)},
		HostConfig: &container.HostConfig{NetworkMode: network.NetworkNone},
	}
}

// buildAliases returns the names by which services reach the build container, without those that a service has itself.
func (j Job) buildAliases(hostname string) []string {
	return slices.DeleteFunc([]string{"build", hostname}, func(name string) bool {
		return slices.ContainsFunc(j.Plan.Services, func(service job.Container) bool {
			return slices.Contains(service.Aliases, name) || slices.Contains(service.Hostnames, name)
		})
	})
}

// serviceHosts returns the entries of /etc/hosts that lead to the services.
func (j Job) serviceHosts(services []StartedService) (hosts []string) {
	const shortID = 12
	for position, started := range services {
		if !started.Address.IsValid() {
			continue
		}
		wanted := j.Plan.Services[position]
		for _, name := range slices.Concat(wanted.Aliases, wanted.Hostnames, []string{started.ID[:shortID]}) {
			hosts = append(hosts, name+":"+started.Address.String())
		}
	}
	return hosts
}

func (j Job) inOwnNetwork(helper container.InspectResponse) bool {
	return string(networkMode(helper)) == j.NetworkName()
}

// networkMode returns the mode that the helper was created with. It prefers the label, since Podman reports any named network
// as "bridge". An earlier release's helper has no label.
func networkMode(helper container.InspectResponse) container.NetworkMode {
	if mode, labelled := helper.Config.Labels[NetworkModeLabel]; labelled {
		return container.NetworkMode(mode)
	}
	return helper.HostConfig.NetworkMode
}

func endpoint(mode container.NetworkMode, settings *network.EndpointSettings) *network.NetworkingConfig {
	name := cmp.Or(string(mode), "default")
	return &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{name: settings}}
}

// mount gives a container the volumes that all of the job's containers have, and its own.
func (j Job) mount(host *container.HostConfig, helperMounts []container.MountPoint, own ...volume) {
	volumes, _ := j.mounts() // Validate has seen to the error
	j.attach(host, append(volumes, own...), helperMounts)
}

// jobContainer describes a container whose image the job chose. It names the image by id, since another job's pull can move the name.
func (j Job) jobContainer(
	name, role string, wanted job.Container, found image.InspectResponse, helper container.InspectResponse,
) client.ContainerCreateOptions {
	spec := j.baseContainer(name, role, networkMode(helper))
	spec.Config.Image = found.ID
	spec.Config.User = wanted.User
	spec.Config.Labels[ImageLabel] = j.Plan.Record.Mask(wanted.Image)
	if found.Descriptor != nil { // in the containerd store, the id stands for all of the image's platforms
		spec.Platform, _ = ParsePlatform(wanted.Platform) // Validate has seen to the error
	}
	plain, _ := j.splitVariables(wanted)
	for _, variable := range plain {
		spec.Config.Env = append(spec.Config.Env, variable.Key+"="+variable.Value)
	}
	spec.HostConfig.CapAdd = j.settings.CapAdd
	spec.HostConfig.ShmSize = j.settings.ShmSize
	return spec
}

// baseContainer describes what all of the job's containers have in common.
func (j Job) baseContainer(name, role string, mode container.NetworkMode) client.ContainerCreateOptions {
	settings := j.settings
	spec := client.ContainerCreateOptions{
		Name:   name,
		Config: &container.Config{Labels: map[string]string{}},
		HostConfig: &container.HostConfig{
			NetworkMode: mode,
			CapDrop:     settings.CapDrop,
			Runtime:     settings.Runtime,
			UsernsMode:  container.UsernsMode(settings.UsernsMode),
			OomScoreAdj: settings.OOMScoreAdjust,
		},
	}
	for key, value := range settings.ContainerLabels {
		spec.Config.Labels[key] = j.Plan.Record.Mask(job.Expand(value, j.variable))
	}
	maps.Copy(spec.Config.Labels, j.labels(role))
	if len(settings.LogOptions) > 0 {
		spec.HostConfig.LogConfig = container.LogConfig{Type: "json-file", Config: settings.LogOptions}
	}
	if !mode.IsContainer() { // which has all of these from the other container
		spec.Config.Hostname = cmp.Or(settings.Hostname, j.hostname())
		spec.HostConfig.DNS = j.dns
		spec.HostConfig.DNSSearch = settings.DNSSearch
		spec.HostConfig.ExtraHosts = settings.ExtraHosts
	}
	return spec
}

var notInHostname = regexp.MustCompile(`[^a-z0-9-]`)

// hostname returns the host name that gitlab-runner gives the job's container.
func (j Job) hostname() string {
	ids := j.Plan.Record.ConcurrentIDs
	runner := notInHostname.ReplaceAllString(strings.ToLower(j.shortToken), "")
	return fmt.Sprintf("runner-%s-project-%d-concurrent-%d", runner, ids.ProjectID, ids.InProject)
}

func (j Job) labels(role string) map[string]string {
	labels := map[string]string{OwnerLabel: string(j.Owner), JobLabel: strconv.FormatInt(j.JobID, 10)}
	if role != "" {
		labels[RoleLabel] = role
	}
	return labels
}

// variable looks up what the config may name in labels and volumes: the job's public variables.
func (j Job) variable(name string) string {
	for _, variable := range j.Plan.Build.Variables {
		if variable.Key == name {
			return variable.Value
		}
	}
	return ""
}

// maxPorts bounds the wait on an image that exposes a whole range.
const maxPorts = 20

// Endpoints returns where a service may come to listen: at its healthPort, or else at any that its image exposes.
func Endpoints(wanted job.Container, found image.InspectResponse, address netip.Addr) (endpoints []string) {
	if !address.IsValid() {
		return nil
	}
	var ports []int
	if named := healthPort(wanted, found); named != 0 {
		ports = []int{named}
	} else if found.Config != nil {
		for exposed := range found.Config.ExposedPorts {
			if port, err := network.ParsePort(exposed); err == nil && port.Proto() == network.TCP {
				ports = append(ports, int(port.Num()))
			}
		}
	}
	slices.Sort(ports)
	for _, port := range ports[:min(len(ports), maxPorts)] {
		endpoints = append(endpoints, net.JoinHostPort(address.String(), strconv.Itoa(port)))
	}
	return endpoints
}
