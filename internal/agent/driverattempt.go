package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/driver"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// attempt is one try at a job's environment, from config_exec to cleanup_exec. It calls the driver's programs.
type attempt struct {
	engine *engine
	dir    driver.Dir
	// plan has the environment's folders and shell once config_exec has run.
	plan     *job.Plan
	settings driver.Settings
}

// streams are where a program's output goes.
type streams struct{ stdout, stderr io.Writer }

// newAttempt makes an attempt whose cleanup is due, even if this process is killed.
func (e *engine) newAttempt() (*attempt, error) {
	dir, err := driver.NewDir(e.plan.Driver.JobResponse)
	if err != nil {
		return nil, fmt.Errorf("making the driver's temporary folder: %w", err)
	}
	a := &attempt{engine: e, dir: dir, plan: e.plan.WithoutFolders()}
	if err := a.saveCleanup(); err != nil {
		_ = os.RemoveAll(string(dir))
		return nil, err
	}
	return a, nil
}

func (a *attempt) saveCleanup() error {
	d := a.plan.Driver
	cleanup := driver.Cleanup{Program: d.Cleanup, Kill: d.Kill, Dir: a.dir, Env: a.env(), JobResponse: d.JobResponse}
	if err := cleanup.Save(d.StateDir); err != nil {
		return fmt.Errorf("saving how to run cleanup_exec: %w", err)
	}
	return nil
}

// cleanUp runs cleanup_exec. Nothing but its own timeout stops that, and it cannot fail the job.
func (a *attempt) cleanUp() {
	_ = a.saveCleanup() // for the job's status; the last version will do otherwise
	if err := driver.CleanUp(context.Background(), a.plan.Driver.StateDir, os.Environ()); err != nil {
		a.engine.log.Warnf("%v", err)
	}
}

func (a *attempt) env() []string {
	return script.FilterEnv(driver.Env(a.plan, a.settings.JobEnv, string(a.engine.status)))
}

// configure runs config_exec, and takes on its settings.
func (a *attempt) configure(ctx context.Context) error {
	var output cappedBuffer
	err := a.runStep(ctx, "config_exec", a.plan.Driver.Config, streams{&output, a.engine.stderr})
	if err != nil {
		return err
	}
	if a.settings, err = driver.ParseSettings(output.take()); err != nil {
		return err
	}
	if err := a.moveTo(a.folders()); err != nil {
		return err
	}
	return a.saveCleanup()
}

func (a *attempt) folders() job.Folders { return a.settings.Folders(a.plan.Driver.Folders) }

// moveTo makes the attempt's plan the job's in those folders.
func (a *attempt) moveTo(folders job.Folders) error {
	plan, err := a.engine.plan.InFolders(folders)
	if err != nil {
		return err
	}
	if plan.Shell.Name, err = a.settings.ShellName(plan.Shell.Name); err != nil {
		return err
	}
	a.plan = plan
	return nil
}

// runStep runs config_exec or prepare_exec, if the driver has it. Its error is a *job.Failure if the driver blames the job.
func (a *attempt) runStep(ctx context.Context, key string, program job.Program, output streams) error {
	if program.Path == "" {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, program.Timeout, fmt.Errorf("it took longer than %s (%s_timeout)", program.Timeout, key))
	defer cancel()
	defer a.engine.flushOutput()
	exitCode, err := a.run(ctx, program, output)
	switch {
	case err != nil:
		return fmt.Errorf("%s failed: %v", key, err) //nolint:errorlint // a failure of the job's would not be tried again
	case exitCode != 0:
		return &job.Failure{Reason: gitlab.ScriptFailure, ExitCode: exitCode, Message: fmt.Sprintf("%s failed with exit code %d", key, exitCode)}
	}
	return nil
}

// runScript has run_exec run a stage's script, and returns the exit code that the driver reports for it.
func (a *attempt) runScript(ctx context.Context, stage string, file script.Standalone, output streams) (exitCode int, err error) {
	// Each script has a folder of its own, in which drivers put files of theirs.
	dir, err := os.MkdirTemp(string(a.dir), "script")
	if err != nil {
		return 0, err
	}
	path := filepath.Join(dir, file.Name)
	if err := os.WriteFile(path, file.Text, 0o700); err != nil {
		return 0, err
	}
	program := a.plan.Driver.Run
	program.Args = slices.Concat(program.Args, []string{path, stage})
	if exitCode, err = a.run(ctx, program, output); err != nil {
		return 0, fmt.Errorf("run_exec failed in the stage %s: %w", stage, err)
	}
	return exitCode, nil
}

// run runs one of the driver's programs. An error is the driver's own failure, or the cause of the end of ctx.
func (a *attempt) run(ctx context.Context, program job.Program, output streams) (exitCode int, err error) {
	cmd := a.dir.Command(program, os.Environ(), a.env())
	cmd.Stdout = output.stdout
	cmd.Stderr = output.stderr
	stop := func(group int, ended <-chan struct{}) {
		if !driver.Stop(group, ended, a.plan.Driver.Kill) {
			a.engine.log.Warnf("A process of the driver has outlasted force_kill_timeout, and is left running")
		}
	}
	status, err := a.engine.local.RunProgram(ctx, cmd, a.plan.Shell.AddsMasks, stop)
	exitCode, driverErr := a.dir.TakeExitCode(status)
	if errors.Is(err, syscall.E2BIG) {
		err = fmt.Errorf("%w: the job's variables are too large for a driver, which gets them all in its environment", err)
	}
	return exitCode, cmp.Or(err, driverErr)
}

// cappedBuffer keeps the output of config_exec, up to just past its limit. A process that it leaves running may write at any time.
type cappedBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.text) <= driver.MaxSettings {
		b.text = append(b.text, p...)
	}
	return len(p), nil
}

func (b *cappedBuffer) take() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.text)
}
