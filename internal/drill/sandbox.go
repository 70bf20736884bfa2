package drill

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/bucket"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/shell"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/manager"
	"github.com/berth-ci/berth/internal/status"
)

const (
	// longPoll is how long the simulator holds a job request, as GitLab does.
	longPoll = 50 * time.Second
	// contactTimeout is how long an agent tries to reach the simulator. It is short, since a wrong address is the likely cause.
	contactTimeout = 8 * time.Second
	// cleanupTimeout is how long the managers get to remove all jobs. One with no right to Leases adopts only after half a minute.
	cleanupTimeout = 50 * time.Second
	stopTimeout    = 25 * time.Second
	bucketTimeout  = 10 * time.Second
	pollInterval   = 20 * time.Millisecond
)

// sandbox is the environment of one entry's drill: a GitLab simulator, a manager for it, and a record of what to clean up.
type sandbox struct {
	options *Options
	// entry is the drilled entry, after isolate.
	entry       config.Runner
	parallelism int
	folder      string

	gitLab  *gitlabsim.Server
	runner  gitlabsim.Runner
	gates   gates
	tracker *jobTracker
	manager *manager.Manager

	mu   sync.Mutex
	jobs []*gitlabsim.Job
}

func newSandbox(ctx context.Context, o *Options, entry config.Runner) (_ *sandbox, err error) {
	s := &sandbox{options: o, parallelism: parallelismFor(o.config.Concurrent, entry), tracker: newJobTracker()}
	listen, host := "127.0.0.1:0", "127.0.0.1"
	switch {
	case entry.InContainers():
		listen, host, err = containerAddresses(ctx, o.AdvertiseAddress, entry)
	case entry.OverSSH():
		listen, host, err = hostAddresses(ctx, o.AdvertiseAddress, entry)
	case entry.HasDriver():
		listen, host, err = driverAddresses(o.AdvertiseAddress)
	}
	if err != nil {
		return nil, err
	}
	s.gitLab, err = gitlabsim.Start(gitlabsim.Options{Listen: listen, Advertise: host, LongPoll: longPoll, Wrap: s.gates.wrap})
	if err != nil {
		return nil, fmt.Errorf("starting the built-in GitLab: %w", err)
	}
	s.runner = s.gitLab.AddRunner()

	noProxy := gitlab.ProxyFromEnvironment().Except
	if !onThisMachine(entry) || entry.HasDriver() {
		// The manager takes its proxy from the environment, and only loopback is exempt by itself.
		err = os.Setenv("NO_PROXY", withException(noProxy, strings.TrimPrefix(s.gitLab.LocalURL(), "http://")))
	}
	if err == nil && onThisMachine(entry) {
		s.folder, err = makeFolder()
	}
	s.entry = isolate(entry, overrides{
		url:     s.gitLab.LocalURL(),
		runner:  s.runner,
		host:    host,
		noProxy: noProxy,
		folder:  s.folder,
	})
	if err == nil && onThisMachine(entry) {
		err = s.grantFolders(o.config.User)
	}
	if entry.HasDriver() { // the drill's own folders are not in the driver's environment
		s.entry.BuildsDir = entry.BuildsDir
		s.entry.CacheDir = entry.CacheDir
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func makeFolder() (string, error) {
	temp, err := filepath.Abs(os.TempDir())
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(temp, "berth-drill-")
}

// grantFolders creates builds and cache folders that belong to the jobs' user. Only root can; otherwise the executor refuses that user.
func (s *sandbox) grantFolders(name string) error {
	if name == "" || os.Geteuid() != 0 {
		return nil
	}
	account, err := user.Lookup(name)
	if err != nil {
		return fmt.Errorf("the user for jobs: %w", err)
	}
	uid, err := strconv.Atoi(account.Uid)
	for _, dir := range []string{s.entry.BuildsDir, s.entry.CacheDir} {
		err = errors.Join(err, os.Mkdir(dir, 0o700), os.Chown(dir, uid, -1))
	}
	return errors.Join(err, os.Chmod(s.folder, 0o711))
}

func (s *sandbox) managerSpec(concurrent int) managerSpec {
	file := s.options.config
	return managerSpec{
		Config: &config.Config{
			Concurrent:    concurrent,
			CheckInterval: file.CheckInterval,
			AgentImage:    file.AgentImage,
			Runners:       []config.Runner{s.entry},
		},
		Host:          shell.Options{StateDir: filepath.Join(s.folder, "state"), User: file.User},
		SystemID:      "r_" + nonce(),
		AgentURL:      s.gitLab.URL(),
		Secrets:       tokensOf(file),
		ListenAddress: s.options.ListenAddress,
	}
}

func (s *sandbox) startManager(ctx context.Context) (err error) {
	spec := s.managerSpec(s.parallelism + s.entry.RequestConcurrency)
	s.manager, err = spec.start(ctx, s.options.NewOpener, status.NewServer(spec.SystemID), s.tracker, s.options.Log)
	return err
}

func tokensOf(file *config.Config) (tokens []string) {
	for _, entry := range file.Runners {
		if entry.Token != "" {
			tokens = append(tokens, entry.Token)
		}
	}
	return tokens
}

// stopManager calls beginStop on the manager, and waits until it has exited.
func (s *sandbox) stopManager(beginStop func(*manager.Manager)) {
	manager := s.manager
	s.manager = nil
	beginStop(manager)
	quitTimer := time.AfterFunc(stopTimeout, manager.Quit)
	defer quitTimer.Stop()
	for {
		s.gitLab.EndLongPolls() // ends the long polls, which a stopping manager never cancels
		select {
		case <-manager.Done():
			return
		case <-time.After(pollInterval):
		}
	}
}

func (s *sandbox) enqueue(spec gitlabsim.Spec) *gitlabsim.Job {
	job := s.gitLab.Enqueue(s.runner, spec)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs = append(s.jobs, job)
	return job
}

// close cancels the remaining jobs and cleans up. It describes each thing that it had to leave.
func (s *sandbox) close() (left []string) {
	for _, job := range s.jobs {
		job.Cancel()
	}
	if s.manager != nil {
		// The wait comes first, since a draining manager adopts nothing more.
		eventually(context.Background(), cleanupTimeout, func() bool { return len(s.tracker.outstanding()) == 0 })
		s.stopManager((*manager.Manager).Drain)
	}
	for _, id := range s.tracker.outstanding() {
		switch s.entry.Executor {
		case config.ExecutorKubernetes:
			left = append(left, fmt.Sprintf("the pod of job %d in namespace %s, whose name holds that number", id, s.entry.Kubernetes.Namespace))
		case config.ExecutorDocker:
			left = append(left, fmt.Sprintf("the containers of job %d, whose names hold that number", id))
		default:
			left = append(left, fmt.Sprintf("the agent process of job %d", id))
		}
	}
	s.gitLab.Close()
	if err := os.RemoveAll(s.folder); err != nil {
		left = append(left, fmt.Sprintf("the folder %s: %v", s.folder, err))
	}
	if s.entry.OverSSH() {
		if err := s.cleanUpHost(); err != nil {
			left = append(left, fmt.Sprintf("the folders %s and %s on %s: %v", s.entry.BuildsDir, s.entry.CacheDir, s.entry.SSH, err))
		}
	}
	for _, name := range s.tracker.uploads() {
		if err := removeObject(&s.entry, name); err != nil {
			left = append(left, fmt.Sprintf("the object %s in bucket %s, if it was saved: %v", name, s.entry.Cache.BucketName(), err))
		}
	}
	return left
}

func removeObject(entry *config.Runner, name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), bucketTimeout)
	defer cancel()
	endpoint, err := entry.Endpoint()
	if err != nil {
		return err
	}
	opened, err := bucket.Open(entry.Cache, endpoint)
	if err != nil {
		return err
	}
	return opened.Remove(ctx, name)
}

// eventually polls a condition, and reports whether it held before the timeout or the end of ctx.
func eventually(ctx context.Context, timeout time.Duration, holds func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for !holds() {
		if !backoff.Sleep(ctx, pollInterval) {
			return false
		}
	}
	return true
}
