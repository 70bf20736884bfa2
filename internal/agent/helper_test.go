package agent

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// helperFixture is the helper container's side of a job, with its files in a temporary folder.
type helperFixture struct {
	t          *testing.T
	containers containerBackend
	plan       *job.Plan
	log        *joblog.Log
	logged     bytes.Buffer
}

func newHelperFixture(t *testing.T) *helperFixture {
	dir := t.TempDir()
	f := &helperFixture{t: t, plan: &job.Plan{
		ProjectDir:   filepath.Join(dir, "app"),
		TempDir:      filepath.Join(dir, "app.tmp"),
		StartTimeout: time.Minute,
	}}
	f.log = joblog.New(&f.logged, joblog.Options{})
	f.containers.services = servicesIn(dir)
	f.containers.connected = make(chan struct{})
	var err error
	f.containers.listener, err = script.Listen(script.Address{Network: "tcp", Name: "127.0.0.1:0"})
	must(t, err)
	return f
}

func servicesIn(dir string) serviceWatcher {
	return serviceWatcher{noticeFile: filepath.Join(dir, "notice"), endedFile: filepath.Join(dir, "ended"), logsFile: filepath.Join(dir, "logs")}
}

// start prepares the backend, plays the build container, and returns what the backend gives the engine.
func (f *helperFixture) start(backend backend) (script.Runner, error) {
	scratch := f.t.TempDir()
	must(f.t, backend.prepare(f.t.Context(), f.plan, f.log))
	var build sync.WaitGroup
	build.Go(func() {
		if err := script.Serve(f.t.Context(), f.containers.listener.ConnectInfo, scratch); err != nil {
			f.t.Error(err)
		}
	})
	stopWatching := backend.watchContainers(f.t.Context(), f.log, func() {})
	defer stopWatching()
	f.t.Cleanup(func() {
		backend.close()
		build.Wait()
	})
	return backend.scriptRunner(f.t.Context(), f.plan, f.log, nil)
}

func (f *helperFixture) endServices(ended job.EndedServices) {
	must(f.t, os.WriteFile(f.containers.services.endedFile, []byte(ended.Encode()), 0o600))
}

func openPort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().(*net.TCPAddr).Port
}

// closedPort returns a port that refuses connections. It stays bound, so that nothing else can take it.
func closedPort(t *testing.T) int {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(socket)
	must(t, err)
	return address.(*syscall.SockaddrInet4).Port
}

func onLoopback(port int) []string {
	return []string{net.JoinHostPort("127.0.0.1", strconv.Itoa(port))}
}

func TestScriptsRunInTheBuildContainerAndPrintToTheLogUntilItIsMuted(t *testing.T) {
	port := openPort(t)
	launch := job.Launch{Endpoints: map[int][]string{0: onLoopback(port)}}
	for name, newBackend := range map[string]func(containerBackend) backend{
		"pod":    func(c containerBackend) backend { return &podBackend{containerBackend: c} },
		"docker": func(c containerBackend) backend { return &dockerBackend{containerBackend: c, launch: launch} },
	} {
		t.Run(name, func(t *testing.T) {
			f := newHelperFixture(t)
			f.plan.Services = []job.Container{{Image: "postgres", HealthPort: port}}
			f.plan.ServicesTimeout = time.Minute
			backend := newBackend(f.containers)
			runner, err := f.start(backend)
			must(t, err)

			command := script.Script{Dir: f.plan.ProjectDir, Entries: []string{"echo $((6*7)); exit 3"}}.Command()
			result, err := runner.Run(t.Context(), command)
			must(t, err)
			expectEqual(t, "exit code", 3, result.ExitCode)
			printed := f.logged.String()
			expectText(t, printed, "Waiting for service postgres...", "42\n")

			backend.discardOutput()
			_, err = runner.Run(t.Context(), command)
			must(t, err)
			expectEqual(t, "log", printed, f.logged.String())
		})
	}
}

func TestInAPodAServiceThatEndsBeforeItsPortOpensFailsTheJob(t *testing.T) {
	f := newHelperFixture(t)
	f.plan.Services = []job.Container{{Image: "redis"}, {Image: "postgres", HealthPort: closedPort(t)}}
	f.endServices(job.EndedServices{1: "It needs a password."})
	_, err := f.start(&podBackend{containerBackend: f.containers})
	if err == nil {
		t.Fatal("no error")
	}
	expectText(t, err.Error(), "a service never opened port", "It needs a password.")
}

func TestOnDockerAServiceThatDoesNotOpenItsPortOnlyWarnsAndOnlyOnce(t *testing.T) {
	f := newHelperFixture(t)
	f.plan.Services = []job.Container{{Image: "postgres"}, {Image: "redis"}}
	launch := job.Launch{Endpoints: map[int][]string{0: onLoopback(closedPort(t)), 1: onLoopback(closedPort(t))}}
	f.plan.ServicesTimeout = 20 * time.Millisecond
	f.endServices(job.EndedServices{0: "It needs a password."})
	must(t, os.WriteFile(f.containers.services.noticeFile, []byte("It needs a password.\nRedis has ended too."), 0o600))
	backend := &dockerBackend{containerBackend: f.containers, launch: launch}
	_, err := f.start(backend)
	must(t, err)
	backend.reportServices(t.Context(), f.plan, f.log, true)

	expectText(t, f.logged.String(), "Service postgres did not open", "It needs a password.", "Service redis did not open", "within 20ms", "Redis has ended too.")
	expectEqual(t, "mentions", 1, bytes.Count(f.logged.Bytes(), []byte("It needs a password.")))
}

func TestTheEndOfTheBuildContainerIsNoticedBeforeAnyScript(t *testing.T) {
	for name, end := range map[string]func(*helperFixture){
		"its connection ends": func(f *helperFixture) {
			go func() { _ = script.Serve(t.Context(), f.containers.listener.ConnectInfo, f.plan.TempDir) }()
			<-f.containers.connected
			f.containers.build.Close()
		},
		"the manager says so": func(f *helperFixture) { must(f.t, os.WriteFile(f.containers.buildEndedFile, nil, 0o600)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newHelperFixture(t)
			f.containers.buildEndedFile = filepath.Join(t.TempDir(), "ended")
			ctx, gone := context.WithTimeout(t.Context(), 20*time.Second)
			stop := f.containers.watchContainers(t.Context(), f.log, gone)
			defer stop()
			end(f)
			<-ctx.Done()
			expectEqual(t, "why the wait has ended", context.Canceled.Error(), ctx.Err().Error())
		})
	}
}

func TestWhatHoldsTheContainersUpIsLoggedOnceForEachReason(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var logged bytes.Buffer
		containers := &containerBackend{delayFile: filepath.Join(dir, "delay")}
		ctx, cancel := context.WithCancel(t.Context())
		go containers.watchManagerFiles(ctx, joblog.New(&logged, joblog.Options{}), func() {})
		for _, line := range []string{"", "Waiting for the registry", "Waiting for the registry", "Waiting for a container"} {
			must(t, os.WriteFile(containers.delayFile, []byte(line), 0o600))
			time.Sleep(time.Second + time.Millisecond)
		}
		cancel()
		synctest.Wait()
		expectText(t, logged.String(), "the registry", "a container")
		expectEqual(t, "lines", 2, bytes.Count(logged.Bytes(), []byte("\n")))
	})
}

func TestABuildContainerThatNeverConnectsUnderAnEntrypointGetsAdvice(t *testing.T) {
	f := newHelperFixture(t)
	f.plan.StartTimeout = time.Millisecond
	f.plan.Build.RunsEntrypoint = true
	_, err := (&podBackend{containerBackend: f.containers}).scriptRunner(t.Context(), f.plan, f.log, nil)
	if !errors.Is(err, errNotStarted) {
		t.Fatalf("got %v", err)
	}
	expectText(t, err.Error(), job.EntrypointAdvice)
}

func TestTheImagesUserCanChangeTheProjectsFilesButNotWhatALinkLeadsTo(t *testing.T) {
	const user = 54321
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "outside")
	writeFiles(t, dir, map[string]string{"src/main.c": ""})
	must(t, os.WriteFile(outside, nil, 0o600))
	must(t, os.Symlink(outside, filepath.Join(dir, "link")))
	must(t, new(containerBackend).grantAccess(dir, script.User{UID: user, GID: user}))

	for file, want := range map[string]bool{filepath.Join(dir, "src"): true, filepath.Join(dir, "src/main.c"): true, outside: false} {
		info, err := os.Stat(file)
		must(t, err)
		// Root gives the files away, and any other user opens them to all.
		writable := info.Sys().(*syscall.Stat_t).Uid == user || info.Mode()&0o002 != 0
		expectEqual(t, file, want, writable)
	}
}

func TestAPublishedFileCanBeTakenOnlyOnce(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "file")
	must(t, publishFile(name, []byte("content")))
	content, err := takeFile(name)
	must(t, err)
	expectEqual(t, "content", "content", string(content))
	expectEqual(t, "files left", nil, readFiles(t, os.DirFS(dir)))
}
