package script

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// guard kills the running script if this process dies, so that a job that is reported failed does not go on unseen.
// A nil guard does nothing: a container's end kills all that is in it.
type guard struct {
	cmd    *exec.Cmd
	groups io.WriteCloser
}

// The shell remembers the last line, and acts when the pipe closes.
const guardScript = `while read -r next; do group=$next; done; [ "${group:-0}" -eq 0 ] || kill -s KILL -- "-$group"`

// protect names the process group to kill, or 0 for none. It is best effort: a script runs without it.
func (g *guard) protect(group int) {
	if g == nil || (g.groups == nil && g.start() != nil) {
		return
	}
	fmt.Fprintln(g.groups, group)
}

func (g *guard) start() error {
	cmd := exec.Command("sh", "-c", guardScript)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	groups, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	g.cmd, g.groups = cmd, groups
	return nil
}

func (g *guard) close() {
	if g != nil && g.groups != nil {
		_ = g.groups.Close()
		_ = g.cmd.Wait()
	}
}
