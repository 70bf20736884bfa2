package guard

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// started returns a guard, and the folder that it is to remove.
func started(t *testing.T) (*Guard, string) {
	dir := filepath.Join(t.TempDir(), "project's.tmp")
	must(t, os.Mkdir(dir, 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "TOKEN"), []byte("secret"), 0o600))
	lock, err := os.Open(os.DevNull)
	must(t, err)
	defer lock.Close()
	var g Guard
	must(t, g.Start(lock, dir))
	return &g, dir
}

// echoes is a process group with a `cat` in it.
type echoes struct {
	input  io.Writer
	output *bufio.Reader
}

func startEchoes(t *testing.T, g *Guard, inBackground bool) echoes {
	stdin, input, err := os.Pipe()
	must(t, err)
	output, stdout, err := os.Pipe()
	must(t, err)
	cmd := exec.Command("sh", "-c", "cat")
	if inBackground {
		cmd = exec.Command("sh", "-c", "exec 3<&0; cat <&3 &")
	}
	cmd.Stdin, cmd.Stdout = stdin, stdout
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	must(t, stdout.Close())
	ended := g.Watch(cmd.Process.Pid)
	if inBackground {
		must(t, cmd.Wait())
		ended()
	}
	t.Cleanup(func() {
		for _, file := range []*os.File{stdin, input, output} {
			_ = file.Close()
		}
		_ = cmd.Wait()
	})
	return echoes{input, bufio.NewReader(output)}
}

func (e echoes) alive() bool {
	_, _ = io.WriteString(e.input, "hello\n")
	_, err := e.output.ReadString('\n')
	return err == nil
}

func TestTheAgentsDeathEndsEveryGroupAndRemovesTheSecrets(t *testing.T) {
	g, dir := started(t)
	background := startEchoes(t, g, true)
	running := startEchoes(t, g, false)
	must(t, g.events.Close()) // as the kernel does for a dead agent
	must(t, g.cmd.Wait())
	if _, err := os.Stat(dir); err == nil || background.alive() || running.alive() {
		t.Errorf("the folder: %v; the background process lives: %t; the script lives: %t", err, background.alive(), running.alive())
	}
}

func TestAJobThatEndsKeepsItsBackgroundProcesses(t *testing.T) {
	g, _ := started(t)
	background := startEchoes(t, g, true)
	g.Close()
	if !background.alive() {
		t.Error("the background process was killed")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
