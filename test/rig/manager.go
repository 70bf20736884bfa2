package rig

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// Manager is one `berth run`.
type Manager struct {
	ConfigFile string
	rig        *Rig
	cmd        *exec.Cmd
	logFile    string
	exited     chan struct{}
}

// Start starts a manager, and waits until it takes jobs.
func (r *Rig) Start(config Config, args ...string) *Manager {
	r.T.Helper()
	m := r.Launch(r.TOML(config), args...)
	m.WaitLog("Taking jobs")
	return m
}

// Launch starts a manager with that config file, and does not wait.
func (r *Rig) Launch(toml string, args ...string) *Manager {
	r.T.Helper()
	return r.LaunchCommand("run", toml, args...)
}

// LaunchCommand is Launch for "run" or "run-single".
func (r *Rig) LaunchCommand(command, toml string, args ...string) *Manager {
	r.T.Helper()
	dir := r.T.TempDir()
	m := &Manager{rig: r, ConfigFile: filepath.Join(dir, "config.toml"), logFile: filepath.Join(dir, "log"), exited: make(chan struct{})}
	m.Rewrite(toml)
	log, err := os.Create(m.logFile)
	if err != nil {
		r.T.Fatal(err)
	}
	defer log.Close()
	m.cmd = r.Command(append([]string{command, "--config", m.ConfigFile}, args...)...)
	m.cmd.Stdout, m.cmd.Stderr = log, log
	if err := m.cmd.Start(); err != nil {
		r.T.Fatal(err)
	}
	go func() {
		_ = m.cmd.Wait()
		close(m.exited)
	}()
	r.T.Cleanup(func() {
		m.Kill()
		text := m.Log()
		if strings.Contains(text, r.Runner.Token) {
			r.T.Error("the manager logged the runner's token")
		}
		if _, report, found := strings.Cut(text, "WARNING: DATA RACE"); found {
			r.T.Errorf("the manager had a data race:%s", report[:min(len(report), 8000)])
		}
		if r.T.Failed() {
			r.T.Logf("log of manager %d:\n%s", m.PID(), text[max(len(text)-8000, 0):])
		}
	})
	return m
}

// Rewrite replaces the config file.
func (m *Manager) Rewrite(toml string) {
	m.rig.T.Helper()
	if err := os.WriteFile(m.ConfigFile, []byte(toml), 0o600); err != nil {
		m.rig.T.Fatal(err)
	}
}

// PID returns the process's id.
func (m *Manager) PID() int { return m.cmd.Process.Pid }

// Log returns all that the manager has printed.
func (m *Manager) Log() string {
	text, _ := os.ReadFile(m.logFile)
	return string(text)
}

// WaitLog waits until the manager has printed the text.
func (m *Manager) WaitLog(text string) {
	m.rig.T.Helper()
	Eventually(m.rig.T, "the manager to log "+text, func() bool {
		exited := m.Exited()
		found := strings.Contains(m.Log(), text)
		if exited && !found {
			m.rig.T.Fatalf("the manager exited without logging %q", text)
		}
		return found
	})
}

var metricsAddress = regexp.MustCompile(`Serving metrics +address=(\S+)`)

// URL returns where the manager serves, if it was given --listen-address.
func (m *Manager) URL() string {
	m.rig.T.Helper()
	address := metricsAddress.FindStringSubmatch(m.Log())
	if address == nil {
		m.rig.T.Fatal("the manager serves no metrics")
	}
	return "http://" + address[1]
}

// Get returns the status and the body of a path there.
func (m *Manager) Get(path string) (int, string) {
	m.rig.T.Helper()
	response, err := http.Get(m.URL() + path)
	if err != nil {
		m.rig.T.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // a part fails the test's own check
	return response.StatusCode, string(text)
}

// Metrics returns the body of /metrics.
func (m *Manager) Metrics() string {
	m.rig.T.Helper()
	_, text := m.Get("/metrics")
	return text
}

// Signal sends a signal, unless the manager has exited.
func (m *Manager) Signal(signal syscall.Signal) { _ = m.cmd.Process.Signal(signal) }

// Kill ends the manager as a crash would.
func (m *Manager) Kill() {
	m.Signal(syscall.SIGKILL)
	<-m.exited
}

// Exited reports whether the process has ended.
func (m *Manager) Exited() bool {
	select {
	case <-m.exited:
		return true
	default:
		return false
	}
}

// Wait returns the exit status.
func (m *Manager) Wait() int {
	m.rig.T.Helper()
	select {
	case <-m.exited:
	case <-time.After(Patience):
		m.rig.T.Fatal("the manager did not exit")
	}
	return m.cmd.ProcessState.ExitCode()
}

// Stop sends the signal, ends the held job requests that the manager waits for, and expects a clean exit.
func (m *Manager) Stop(signal syscall.Signal) {
	m.rig.T.Helper()
	m.Signal(signal)
	Eventually(m.rig.T, "the manager to exit", func() bool {
		m.rig.GitLab.EndLongPolls()
		return m.Exited()
	})
	if status := m.Wait(); status != 0 {
		m.rig.T.Errorf("the manager exited with status %d", status)
	}
}
