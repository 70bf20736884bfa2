package planner

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

// gitlab-runner's defaults for [runners.custom].
const (
	defaultDriverTimeout       = time.Hour
	defaultGracefulKillTimeout = 10 * time.Minute
	defaultForceKillTimeout    = 10 * time.Second
)

// driver returns the plan's Driver, which is nil unless the executor is custom.
func (in *Input) driver(vars *scope) (*job.Driver, error) {
	if !in.ExecutorInfo.HasDriver {
		return nil, nil
	}
	response := in.RawJob
	if response == nil {
		var err error
		if response, err = json.Marshal(in.Payload); err != nil {
			return nil, err
		}
	}
	custom := &in.Runner.Custom
	return &job.Driver{
		Config:  job.Program{Path: custom.ConfigExec, Args: custom.ConfigArgs, Timeout: secondsOr(custom.ConfigExecTimeout, defaultDriverTimeout)},
		Prepare: job.Program{Path: custom.PrepareExec, Args: custom.PrepareArgs, Timeout: secondsOr(custom.PrepareExecTimeout, defaultDriverTimeout)},
		Run:     job.Program{Path: custom.RunExec, Args: custom.RunArgs},
		Cleanup: job.Program{Path: custom.CleanupExec, Args: custom.CleanupArgs, Timeout: secondsOr(custom.CleanupExecTimeout, defaultDriverTimeout)},
		Kill: job.KillTimeouts{
			Graceful: secondsOr(custom.GracefulKillTimeout, defaultGracefulKillTimeout),
			Force:    secondsOr(custom.ForceKillTimeout, defaultForceKillTimeout),
		},
		PrepareTimeout:   time.Duration(in.Runner.PrepareTimeout),
		CacheAttempts:    vars.attempts("RESTORE_CACHE_ATTEMPTS"),
		DownloadAttempts: vars.attempts("ARTIFACT_DOWNLOAD_ATTEMPTS"),
		Folders:          job.Folders{Builds: in.Runner.BuildsDir, Cache: in.Runner.CacheDir},
		OwnSubfolder:     in.ownSubfolder(),
		JobResponse:      response,
		Services:         in.servicesForDriver(vars),
	}, nil
}

// secondsOr returns a setting in seconds, or the fallback unless it is positive.
func secondsOr(seconds int, fallback time.Duration) time.Duration {
	if seconds <= 0 {
		return fallback
	}
	return time.Duration(min(seconds, 1<<31-1)) * time.Second
}

// driverService is an element of CI_JOB_SERVICES.
type driverService struct {
	Name       string            `json:"name"`
	Alias      string            `json:"alias"`
	Entrypoint []string          `json:"entrypoint"`
	Command    []string          `json:"command"`
	Variables  map[string]string `json:"variables,omitempty"`
}

// servicesForDriver returns the value of CI_JOB_SERVICES. It is empty for a job with none.
func (in *Input) servicesForDriver(vars *scope) string {
	if len(in.Payload.Services) == 0 {
		return ""
	}
	var services []driverService
	for _, image := range in.Payload.Services {
		service := driverService{Name: image.Name, Entrypoint: image.Entrypoint, Command: image.Command, Variables: map[string]string{}}
		if aliases := splitAliases(image.Alias); len(aliases) > 0 {
			service.Alias = aliases[0]
		}
		own := newScope(vars.tempDir, vars.list, image.Variables)
		for _, variable := range image.Variables {
			service.Variables[variable.Key] = vars.countExpansion("a service's variables", own.final(variable.Key))
		}
		vars.overLimit = cmp.Or(vars.overLimit, own.overLimit)
		services = append(services, service)
	}
	encoded, _ := json.Marshal(services)
	return string(encoded)
}
