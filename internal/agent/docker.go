package agent

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// entrypointStream is the log stream of the entrypoint's output.
// It is apart from the scripts' stream, since both may be in the middle of a secret at once.
const entrypointStream joblog.StreamID = 2

const dockerSocket = job.SharedDir + "/socket"

// runOnDocker runs the job from a helper container on Docker.
func runOnDocker(ctx context.Context) error {
	return runHelper(ctx, job.DockerOutcomeFile, func(plan *job.Plan) (backend, error) {
		// A helper that is stopped while the images are pulled, as by a restart of the daemon, is started again.
		for _, stale := range []string{job.ConnectInfoFile, job.DockerOutcomeFile, dockerSocket} {
			_ = os.Remove(stale)
		}
		for _, dir := range plan.OpenDirs {
			_ = os.Chmod(dir, 0o777) // a volume's driver may have no modes
		}
		addresses := []script.Address{{Network: "unix", Name: dockerSocket}}
		if plan.Sandboxed {
			addresses = append(addresses, script.Address{Network: "tcp", Name: net.JoinHostPort(ownAddress(), "0")})
		}
		d := &dockerBackend{containerBackend: containerBackend{buildEndedFile: job.BuildEndedFile}}
		d.services = serviceWatcher{
			noticeFile: job.DockerNoticeFile,
			endedFile:  job.DockerEndedServicesFile,
			logsFile:   job.DockerServiceLogsFile,
		}
		return d, d.listen(addresses...)
	})
}

// ownAddress returns the IP address at which the job's other containers reach this one.
func ownAddress() string {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if own, ok := address.(*net.IPNet); ok && own.IP.IsGlobalUnicast() {
			return own.IP.String()
		}
	}
	return "127.0.0.1"
}

// dockerBackend runs a job in Docker containers. Each has its own address, and the manager starts the services before the build container.
type dockerBackend struct {
	containerBackend
	// launch is set by awaitBuildStart.
	launch job.Launch
	// entrypointLog is nil until an entrypoint runs.
	entrypointLog *entrypointLog
}

func (d *dockerBackend) awaitBuildStart(ctx context.Context, _ *job.Plan) (preamble []byte, err error) {
	// No sooner: a helper that is stopped during the pulls would leave the address of a socket that has gone.
	if err := d.awaitFile(ctx, job.LaunchFile); err != nil {
		return nil, err
	}
	if err := d.publishConnectInfo(); err != nil {
		return nil, err
	}
	if err := d.awaitFile(ctx, buildStartedFile); err != nil {
		return nil, err
	}
	// Without its plan, a container that is started again cannot run the job twice.
	if err := os.Remove(job.PlanFile); err != nil {
		return nil, err
	}
	encoded, err := takeFile(job.LaunchFile)
	if err != nil {
		return nil, err
	}
	d.launch, err = job.DecodeLaunch(encoded)
	return d.launch.Preamble, err
}

func (d *dockerBackend) scriptRunner(ctx context.Context, plan *job.Plan, log *joblog.Log, _ script.Runner) (script.Runner, error) {
	d.awaitServices(ctx, plan, log)
	if len(d.launch.Entrypoint) > 0 {
		if err := d.startEntrypoint(plan, log); err != nil {
			return nil, fmt.Errorf("starting the image's entrypoint: %w", err)
		}
		defer d.entrypointLog.flush()
	}
	limited, cancel := withStartTimeout(ctx, plan)
	defer cancel()
	if err := d.awaitBuildContainer(limited, plan); err != nil {
		return nil, err
	}
	return d.build, nil
}

// startEntrypoint lets the build container run the image's entrypoint, and copies what that prints to the log.
func (d *dockerBackend) startEntrypoint(plan *job.Plan, log *joblog.Log) (err error) {
	d.entrypointLog, err = openEntrypointLog(entrypointOutputFile, plan.Sandboxed, log.Stream(entrypointStream, joblog.Stdout))
	if err != nil {
		return err
	}
	if err := d.grantAccessToEntrypoint(plan); err != nil {
		return err
	}
	entrypoint := job.NewProcess(d.launch.Entrypoint, plan.Variables, plan.TempDir)
	return publishFile(entrypointFile, entrypoint.Encode())
}

func (d *dockerBackend) discardOutput() {
	d.containerBackend.discardOutput()
	if d.entrypointLog != nil {
		d.entrypointLog.stop()
	}
}

// awaitServices waits for each service to open a port. It only warns of one that does not,
// since an image may expose a port that this job has no use for.
func (d *dockerBackend) awaitServices(ctx context.Context, plan *job.Plan, log *joblog.Log) {
	waiting, cancel := context.WithTimeout(ctx, plan.ServicesTimeout)
	defer cancel()
	for position, service := range plan.Services {
		endpoints := d.launch.Endpoints[position]
		if len(endpoints) == 0 || plan.ServicesTimeout <= 0 {
			continue
		}
		log.Printf("Waiting for service %s...", service.Image)
		closed := closedPorts{position: endpoints}
		ended := d.services.awaitPorts(waiting, closed)
		ports := strings.Join(endpoints, " or ")
		switch {
		case len(ended) > 0:
			log.Warnf("Service %s did not open %s. %s", service.Image, ports, ended[position])
			d.services.logged = append(d.services.logged, ended[position])
		case len(closed) > 0 && ctx.Err() == nil:
			log.Warnf("Service %s did not open %s within %s (wait_for_services_timeout)", service.Image, ports, plan.ServicesTimeout)
		}
	}
}
