package jobspec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/berth-ci/berth/internal/job"
)

var sharedVolume = volume{target: job.SharedDir, lifetime: forJob}

// WantsNetwork reports whether the job gets a network of its own. Links reach only containers on the daemon's bridge.
func (j Job) WantsNetwork() bool {
	return j.settings.NetworkMode == "" && (j.Plan.OwnNetwork || len(j.Plan.Services) > 0 && len(j.settings.Links) == 0)
}

// Network describes that network.
func (j Job) Network(manager string) client.NetworkCreateOptions {
	options := client.NetworkCreateOptions{Labels: j.labels(""), EnableIPv6: &j.settings.EnableIPv6}
	if options.Labels[ManagerLabel] = manager; j.settings.NetworkMTU > 0 {
		options.Options = map[string]string{"com.docker.network.driver.mtu": strconv.Itoa(j.settings.NetworkMTU)}
	}
	return options
}

// Helper describes the container that runs the agent. It holds the job's record and its volumes, so it is made first and removed last.
func (j Job) Helper(agentImage, manager string, ownNetwork bool) client.ContainerCreateOptions {
	mode := container.NetworkMode(j.settings.NetworkMode)
	if ownNetwork {
		mode = container.NetworkMode(j.NetworkName())
	}
	spec := j.base(j.HelperName(manager), HelperRole, mode)
	seat, _ := json.Marshal(j.Plan.Record.Seat)
	spec.Config.Labels[SeatLabel] = string(seat)
	spec.Config.Image, spec.Config.Entrypoint, spec.Config.User = agentImage, []string{job.AgentProgram, "docker"}, "0:0"
	host := spec.HostConfig
	host.Resources, host.SecurityOpt = j.limits, j.settings.SecurityOpt
	// The job's hooks run here, so it has no more rights than the build container, but for handing files over.
	host.CapAdd = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER"}

	own := []volume{sharedVolume}
	if j.site.CacheDir == projectCacheDir && slices.ContainsFunc(j.Plan.Caches, job.Cache.OnDisk) {
		own = append(own, volume{target: projectCacheDir, lifetime: forProject})
	}
	j.mount(host, nil, own...)
	return spec
}

// Service describes the service at that position.
func (j Job) Service(position int, found image.InspectResponse, helper container.InspectResponse) client.ContainerCreateOptions {
	wanted, settings := j.Plan.Services[position], j.settings
	spec := j.jobContainer(j.NetworkName()+"-"+job.ServiceMark(position), ServiceRole, wanted, found, helper)
	names := slices.Concat(wanted.Aliases, wanted.Hostnames)
	spec.Config.Labels[ServiceLabel] = append(names, "svc-"+strconv.Itoa(position))[0]
	spec.Config.Entrypoint, spec.Config.Cmd, spec.Config.Hostname = wanted.Entrypoint, wanted.Command, ""

	host := spec.HostConfig
	host.Resources, host.SecurityOpt, host.Tmpfs = j.service, settings.ServicesSecurityOpt, settings.ServicesTmpfs
	host.Privileged = *cmp.Or(settings.ServicesPrivileged, &settings.Privileged) && matches(settings.AllowedPrivilegedServices, wanted.Image)
	for _, pattern := range slices.Sorted(maps.Keys(j.serviceDevices)) {
		if matches([]string{pattern}, wanted.Image) {
			host.Devices = slices.Concat(host.Devices, j.serviceDevices[pattern])
		}
	}
	j.mount(host, helper.Mounts)
	if j.inOwnNetwork(helper) {
		spec.NetworkingConfig = endpoint(host.NetworkMode, &network.EndpointSettings{Aliases: names})
	}
	return spec
}

// Build describes the container that runs the scripts. The addresses are those of the services, and invalid for one that has none.
func (j Job) Build(found image.InspectResponse, helper container.InspectResponse, addresses []netip.Addr) client.ContainerCreateOptions {
	wanted, settings := j.Plan.Build, j.settings
	spec := j.jobContainer(j.BuildName(), BuildRole, wanted, found, helper)
	spec.Config.User = cmp.Or(settings.User, wanted.User)
	entrypoint := wanted.Entrypoint
	if len(entrypoint) == 0 && found.Config != nil {
		entrypoint = found.Config.Entrypoint
	}
	if spec.Config.Entrypoint = []string{"sh", "-c", job.AwaitAgent + " build"}; len(entrypoint) > 0 && entrypoint[0] != "" {
		spec.Config.Entrypoint = append([]string{"sh", "-c", job.AwaitAgent + ` enter "$@"`, "sh"}, entrypoint...)
	}

	host := spec.HostConfig
	host.Resources, host.SecurityOpt, host.Tmpfs = j.build, settings.SecurityOpt, settings.Tmpfs
	host.Privileged = settings.Privileged && matches(settings.AllowedPrivilegedImages, wanted.Image)
	host.GroupAdd, host.Sysctls, host.Links = settings.GroupAdd, settings.Sysctls, settings.Links
	host.IpcMode, host.PidMode = container.IpcMode(settings.IPCMode), container.PidMode(settings.PIDMode)
	j.mount(host, helper.Mounts, sharedVolume)
	// On a network that jobs share, their services' aliases would clash.
	if !j.inOwnNetwork(helper) && !host.NetworkMode.IsContainer() {
		host.ExtraHosts = append(j.serviceHosts(addresses), host.ExtraHosts...)
	}
	if j.mac != nil {
		spec.NetworkingConfig = endpoint(host.NetworkMode, &network.EndpointSettings{MacAddress: network.HardwareAddr(j.mac)})
	}
	return spec
}

func (j Job) serviceHosts(addresses []netip.Addr) (hosts []string) {
	for position, service := range j.Plan.Services {
		for _, name := range slices.Concat(service.Aliases, service.Hostnames) {
			if addresses[position].IsValid() {
				hosts = append(hosts, name+":"+addresses[position].String())
			}
		}
	}
	return hosts
}

func (j Job) inOwnNetwork(helper container.InspectResponse) bool {
	return string(helper.HostConfig.NetworkMode) == j.NetworkName()
}

func endpoint(mode container.NetworkMode, settings *network.EndpointSettings) *network.NetworkingConfig {
	return &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{cmp.Or(string(mode), "default"): settings}}
}

func (j Job) mount(host *container.HostConfig, ofHelper []container.MountPoint, own ...volume) {
	volumes, _ := j.mounts() // Review has seen to the error
	j.attach(host, append(volumes, own...), ofHelper)
}

// jobContainer is a container whose image the job chose. It is made from the image's id, since another job's pull can move the name.
func (j Job) jobContainer(name, role string, wanted job.Container, found image.InspectResponse, helper container.InspectResponse) client.ContainerCreateOptions {
	spec := j.base(name, role, helper.HostConfig.NetworkMode)
	spec.Config.Image, spec.Config.User, spec.Config.Labels[ImageLabel] = found.ID, wanted.User, j.Plan.Record.Mask(wanted.Image)
	for _, variable := range wanted.Variables {
		spec.Config.Env = append(spec.Config.Env, variable.Key+"="+variable.Value)
	}
	spec.HostConfig.CapAdd, spec.HostConfig.ShmSize = j.settings.CapAdd, j.settings.ShmSize
	return spec
}

func (j Job) base(name, role string, mode container.NetworkMode) client.ContainerCreateOptions {
	settings := j.settings
	spec := client.ContainerCreateOptions{
		Name: name, Config: &container.Config{Labels: map[string]string{}},
		HostConfig: &container.HostConfig{
			NetworkMode: mode, CapDrop: settings.CapDrop, Runtime: settings.Runtime,
			UsernsMode: container.UsernsMode(settings.UsernsMode), OomScoreAdj: settings.OOMScoreAdjust,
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
		spec.HostConfig.DNS, spec.HostConfig.DNSSearch, spec.HostConfig.ExtraHosts = j.dns, settings.DNSSearch, settings.ExtraHosts
	}
	return spec
}

func (j Job) hostname() string {
	seat := j.Plan.Record.Seat
	return fmt.Sprintf("runner-%s-project-%d-concurrent-%d", strings.ReplaceAll(strings.ToLower(j.shortToken), "_", "-"), seat.ProjectID, seat.InProject)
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

// mostPorts bounds the wait on an image that exposes a whole range.
const mostPorts = 20

// Endpoints returns where a service may come to listen: at the port that the job named, or else at any that its image exposes.
func Endpoints(wanted job.Container, found image.InspectResponse, address netip.Addr) (endpoints []string) {
	var ports []int
	if wanted.HealthPort != 0 {
		ports = []int{wanted.HealthPort}
	} else if found.Config != nil {
		for exposed := range found.Config.ExposedPorts {
			if port, err := network.ParsePort(exposed); err == nil && port.Proto() == network.TCP {
				ports = append(ports, int(port.Num()))
			}
		}
	}
	slices.Sort(ports)
	for _, port := range ports[:min(len(ports), mostPorts)] {
		if address.IsValid() {
			endpoints = append(endpoints, net.JoinHostPort(address.String(), strconv.Itoa(port)))
		}
	}
	return endpoints
}
