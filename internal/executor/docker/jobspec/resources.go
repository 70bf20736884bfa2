package jobspec

import (
	"encoding/csv"
	"errors"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/container"
)

// BuildLimits returns the resources of every build container.
func (t *Template) BuildLimits() container.Resources { return t.buildResources }

func (t *Template) parseResources(p *parser) {
	s := t.settings
	t.helperResources = container.Resources{
		NanoCPUs:          parseValue(p, "cpus", s.CPUs, parseCPUs),
		CPUShares:         s.CPUShares,
		CpusetCpus:        s.CPUSetCPUs,
		CpusetMems:        s.CPUSetMems,
		Memory:            parseValue(p, "memory", s.Memory, parseSize),
		MemorySwap:        parseValue(p, "memory_swap", s.MemorySwap, parseSize),
		MemoryReservation: parseValue(p, "memory_reservation", s.MemoryReservation, parseSize),
		CgroupParent:      s.CgroupParent,
	}
	t.serviceResources = container.Resources{
		NanoCPUs:          parseValue(p, "service_cpus", s.ServiceCPUs, parseCPUs),
		CPUShares:         s.ServiceCPUShares,
		CpusetCpus:        s.ServiceCPUSetCPUs,
		Memory:            parseValue(p, "service_memory", s.ServiceMemory, parseSize),
		MemorySwap:        parseValue(p, "service_memory_swap", s.ServiceMemorySwap, parseSize),
		MemoryReservation: parseValue(p, "service_memory_reservation", s.ServiceMemoryReservation, parseSize),
		CgroupParent:      s.ServiceCgroupParent,
		DeviceRequests:    parseValue(p, "service_gpus", s.ServiceGPUs, parseGPUs),
	}
	for _, name := range slices.Sorted(maps.Keys(s.Ulimit)) {
		t.helperResources.Ulimits = append(t.helperResources.Ulimits, parseValue(p, "ulimit", name+"="+s.Ulimit[name], units.ParseUlimit))
	}
	t.serviceResources.Ulimits = t.helperResources.Ulimits

	t.buildResources = t.helperResources
	t.buildResources.Devices = parseList(p, "devices", s.Devices, parseDevice)
	t.buildResources.DeviceCgroupRules = s.DeviceCgroupRules
	t.buildResources.DeviceRequests = parseValue(p, "gpus", s.GPUs, parseGPUs)
	if s.OOMKillDisable {
		t.buildResources.OomKillDisable = new(true)
		t.serviceResources.OomKillDisable = new(true)
	}
	t.serviceDevices = map[string][]container.DeviceMapping{}
	for _, pattern := range slices.Sorted(maps.Keys(s.ServicesDevices)) {
		t.serviceDevices[pattern] = parseList(p, "services_devices", s.ServicesDevices[pattern], parseDevice)
	}
}

func parseCPUs(text string) (int64, error) {
	if cpus, err := strconv.ParseFloat(text, 64); err == nil && cpus >= 0 && cpus < 1e6 {
		return int64(math.Round(cpus * 1e9)), nil
	}
	return 0, errors.New(`expected a number of CPUs, such as "1.5"`)
}

func parseSize(text string) (int64, error) {
	if text == "-1" {
		return -1, nil
	}
	// People who know Kubernetes write "4Gi".
	bytes, err := units.RAMInBytes(strings.TrimSuffix(text, "i"))
	if err != nil {
		return 0, errors.New(`expected a size such as "512m" or "4g"`)
	}
	return bytes, nil
}

func parseDevice(text string) (container.DeviceMapping, error) {
	parts := strings.Split(text, ":")
	device := container.DeviceMapping{PathOnHost: parts[0], PathInContainer: parts[0], CgroupPermissions: "rwm"}
	if last := len(parts) - 1; last > 0 && parts[last] != "" && strings.Trim(parts[last], "rwm") == "" {
		device.CgroupPermissions = parts[last]
		parts = parts[:last]
	}
	if len(parts) == 2 {
		device.PathInContainer = parts[1]
	}
	if len(parts) > 2 || !path.IsAbs(device.PathOnHost) || !path.IsAbs(device.PathInContainer) {
		return device, errors.New(`expected "/dev/host[:/dev/container][:permissions]"`)
	}
	return device, nil
}

// parseGPUs reads a value of `docker run --gpus`. That is a line of CSV, so a list of devices is quoted.
func parseGPUs(text string) ([]container.DeviceRequest, error) {
	malformed := errors.New(`expected "all", a number, or fields such as "device=0" and "capabilities=compute"`)
	fields, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil {
		return nil, malformed
	}
	request := container.DeviceRequest{Capabilities: [][]string{{"gpu"}}}
	for _, field := range fields {
		key, value, paired := strings.Cut(field, "=")
		if !paired {
			key, value = "count", key
		}
		switch {
		case key == "count" && value == "all":
			request.Count = -1
		case key == "count":
			if request.Count, err = strconv.Atoi(value); err != nil {
				return nil, malformed
			}
		case key == "device":
			request.DeviceIDs = strings.Split(value, ",")
		case key == "driver":
			request.Driver = value
		case key == "capabilities":
			request.Capabilities = [][]string{append(strings.Split(value, ","), "gpu")}
		default:
			return nil, malformed
		}
	}
	if request.Count == 0 && request.DeviceIDs == nil {
		request.Count = 1
	}
	return []container.DeviceRequest{request}, nil
}
