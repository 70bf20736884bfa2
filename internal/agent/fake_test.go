package agent

import (
	"context"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/berth-ci/berth/internal/agent/debugshell"
	"github.com/berth-ci/berth/internal/agent/guard"
	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/agent/store/storetest"
	"github.com/berth-ci/berth/internal/backoff"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
)

// fakeGitLab is one running job in GitLab, in memory, so that a test's clock can be a fake.
// It answers as gitlabsim does. The tests in host_test.go use the real client.
type fakeGitLab struct {
	mu    sync.Mutex
	state gitlab.State
	// outage is the error of every call until outageEnd.
	outage    error
	outageEnd time.Time

	log   []byte
	final gitlab.Update

	// uploadErrors are the answers to the next uploads.
	uploadErrors []error
	uploadTries  int
	uploads      []uploaded
	// downloads are the answers to the next downloads of each job's archive. Once they are used up, the answer is 404.
	downloads     map[int64][][]byte
	downloadTries []downloadTry
	// transferTime is how long each upload and download takes.
	transferTime time.Duration
}

type uploaded struct {
	gitlab.Upload
	data []byte
}

type downloadTry struct {
	JobID  int64
	Token  string
	Direct bool
}

func gitlabError(code int) error { return &gitlab.StatusError{Code: code, FromGitLab: true} }

func (g *fakeGitLab) setState(state gitlab.State) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.state = state
}

func (g *fakeGitLab) startOutage(err error, length time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.outage = err
	g.outageEnd = time.Now().Add(length)
}

// serve calls handle under the lock, unless GitLab is down or has ended the job.
func (g *fakeGitLab) serve(ctx context.Context, handle func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		return &gitlab.NetworkError{Err: ctx.Err()}
	case time.Now().Before(g.outageEnd):
		return g.outage
	case g.state != gitlab.Running && g.state != gitlab.Canceling:
		return &gitlab.StatusError{Code: http.StatusForbidden, FromGitLab: true, JobStatus: g.state}
	}
	return handle()
}

// fakeJobAPI is fakeGitLab as one job token sees it.
type fakeJobAPI struct {
	*fakeGitLab
	id    int64
	token string
}

func (a fakeJobAPI) Update(ctx context.Context, _ gitlab.Update) (reply gitlab.Reply, err error) {
	err = a.serve(ctx, func() error {
		reply.Status = a.state
		return nil
	})
	return reply, err
}

func (a fakeJobAPI) AppendLog(ctx context.Context, offset int64, data []byte, _ bool) (reply gitlab.Reply, err error) {
	err = a.serve(ctx, func() error {
		if offset == int64(len(a.log)) {
			a.log = append(a.log, data...)
		}
		reply = gitlab.Reply{Status: a.state, LogSize: int64(len(a.log))}
		return nil
	})
	return reply, err
}

func (a fakeJobAPI) Finish(ctx context.Context, final gitlab.Update) error {
	return backoff.Retry(ctx, gitlab.Recoverable, func() error {
		return a.serve(ctx, func() error {
			a.final = final
			a.state = final.State
			return nil
		})
	})
}

func (a fakeJobAPI) UploadArtifact(ctx context.Context, upload gitlab.Upload) error {
	data, err := io.ReadAll(io.NewSectionReader(upload.Content, 0, math.MaxInt64))
	if err != nil {
		return &gitlab.NetworkError{Err: err}
	}
	backoff.Sleep(ctx, a.transferTime)
	return a.serve(ctx, func() error {
		a.uploadTries++
		if len(a.uploadErrors) > 0 {
			err := a.uploadErrors[0]
			a.uploadErrors = a.uploadErrors[1:]
			return err
		}
		a.uploads = append(a.uploads, uploaded{upload, data})
		return nil
	})
}

func (a fakeJobAPI) ArtifactsRequest(ctx context.Context, direct bool) (*http.Client, *http.Request, error) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		backoff.Sleep(r.Context(), a.transferTime)
		err := a.serve(r.Context(), func() error {
			a.downloadTries = append(a.downloadTries, downloadTry{a.id, a.token, direct})
			if len(a.downloads[a.id]) == 0 {
				http.Error(w, "404", http.StatusNotFound)
				return nil
			}
			_, _ = w.Write(a.downloads[a.id][0])
			a.downloads[a.id] = a.downloads[a.id][1:]
			return nil
		})
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://gitlab.invalid/artifacts", nil)
	return &http.Client{Transport: storetest.Transport{Handler: handler}}, request, err
}

// A fakeScript stands for what a script's last entry does.
type fakeScript func(ctx context.Context) (script.Result, error)

func exitsWith(code int) fakeScript {
	return func(context.Context) (script.Result, error) { return script.Result{ExitCode: code}, nil }
}

// hangs runs until it is stopped, and then exits with 0 as a script with a trap may.
func hangs(ctx context.Context) (script.Result, error) {
	<-ctx.Done()
	return script.Result{}, nil
}

func does(action func()) fakeScript {
	return func(context.Context) (script.Result, error) {
		action()
		return script.Result{}, nil
	}
}

func doesAndHangs(action func()) fakeScript {
	return func(ctx context.Context) (script.Result, error) {
		action()
		return hangs(ctx)
	}
}

// fakeRunner is a script.Runner that starts no process. It knows a script by its last entry, and one that it does not know succeeds.
type fakeRunner struct {
	behaviour map[string]fakeScript
	ran       []string
	commands  map[string]script.Command
}

func (r *fakeRunner) Run(ctx context.Context, command script.Command) (script.Result, error) {
	lines := strings.Split(strings.TrimSpace(string(command.Text)), "\n")
	entry := lines[len(lines)-1]
	r.ran = append(r.ran, entry)
	r.commands[entry] = command
	if behave, known := r.behaviour[entry]; known {
		return behave(ctx)
	}
	return script.Result{}, nil
}

// variable returns the value that a variable had for a script.
func (r *fakeRunner) variable(entry, name string) string {
	return envMap(r.commands[entry].Env)[name]
}

// fakeBackend has real folders, and runs the job's scripts on a fakeRunner.
type fakeBackend struct {
	jobDirs
	dir    string
	runner *fakeRunner
	// keptFor is set by keepBuild.
	keptFor time.Duration
	// publishErr is what publishDebugShell returns.
	publishErr error
	// startErr is why the build container does not start.
	startErr error
	// onPrepare is called by prepare, unless it is nil.
	onPrepare func()
	// neverStarts makes the wait for the build container last until the job is stopped.
	neverStarts bool
	// buildLifetime is when the build container ends by itself, or 0 for never.
	buildLifetime time.Duration
	log           *joblog.Log
	// buildStart is nil on a host. Otherwise it returns once the build container has started.
	buildStart func(context.Context) (preamble []byte, err error)
}

func (p *fakeBackend) startsBeforeBuild() bool { return p.buildStart != nil }

func (p *fakeBackend) awaitBuildStart(ctx context.Context, plan *job.Plan) ([]byte, error) {
	if p.buildStart == nil {
		return plan.Preamble, nil
	}
	return p.buildStart(ctx)
}

func (p *fakeBackend) hasSharedModes() bool { return false }

func (p *fakeBackend) scratchDir() string { return p.dir }

func (p *fakeBackend) scriptDir(*job.Plan) string { return p.dir }

func (p *fakeBackend) processGuard() *guard.Guard { return nil }

func (p *fakeBackend) prepare(ctx context.Context, plan *job.Plan, log *joblog.Log) error {
	p.log = log
	if p.onPrepare != nil {
		p.onPrepare()
	}
	return p.acquire(ctx, plan, log, 0o700)
}

func (p *fakeBackend) publishDebugShell(*job.Plan, debugshell.Spec) error { return p.publishErr }

func (p *fakeBackend) watchContainers(_ context.Context, _ *joblog.Log, gone func()) func() {
	if p.buildLifetime == 0 {
		return func() {}
	}
	timer := time.AfterFunc(p.buildLifetime, gone)
	return func() { timer.Stop() }
}

func (p *fakeBackend) scriptRunner(ctx context.Context, _ *job.Plan, _ *joblog.Log, _ script.Runner) (script.Runner, error) {
	if p.neverStarts {
		<-ctx.Done()
		return nil, context.Cause(ctx)
	}
	return p.runner, p.startErr
}

func (p *fakeBackend) reportServices(context.Context, *job.Plan, *joblog.Log, bool) {}

func (p *fakeBackend) canKeepBuild() bool { return true }

func (p *fakeBackend) keepBuild(duration time.Duration) error {
	p.keptFor = duration
	return nil
}

func (p *fakeBackend) discardOutput() {}

func (p *fakeBackend) close() { p.release() }
