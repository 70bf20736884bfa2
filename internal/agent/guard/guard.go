// Package guard cleans up after an agent that is killed on a host: a job that is reported failed must not go on unseen,
// nor leave its secrets on the disk. Containers need none, since their end takes all that is in them.
package guard

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// script is the guard process. It tracks the job's process groups, and kills them if its input ends without the word "finished".
// The id of a group whose leader has ended is not the job's if a process has that id again.
const script = `trap '' HUP INT TERM
running= background=
while read -r event group; do
	case $event in
	started) running=$group ;;
	ended) running= background="$background $group" ;;
	finished) exit ;;
	esac
done
[ -z "$running" ] || kill -s KILL -- "-$running"
for group in $background; do
	kill -s 0 "$group" || kill -s KILL -- "-$group"
done
for path; do
	[ -z "$path" ] || rm -rf -- "$path" || [ -L "$path" ] || { chmod -R u+rwx "$path"; rm -rf -- "$path"; }
done`

// Guard is a process that outlives the agent, to clean up if that is killed. The zero value does nothing until Start.
type Guard struct {
	cmd    *exec.Cmd
	events io.WriteCloser
}

// Start starts the guard process. If the agent dies, that process kills the job's processes and removes those paths.
// It keeps lock open, so that the next job in the folder waits until it has finished. A job with no folder on this host gives neither.
func (g *Guard) Start(lock *os.File, paths ...string) error {
	cmd := exec.Command("sh", append([]string{"-c", script, "berth-guard"}, paths...)...)
	cmd.ExtraFiles = []*os.File{lock}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	events, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	g.cmd = cmd
	g.events = events
	return nil
}

// Watch adds a process group that has just started. Call ended once its leader is reaped, and before the next Watch.
func (g *Guard) Watch(group int) (ended func()) {
	if g == nil || g.events == nil {
		return func() {}
	}
	fmt.Fprintln(g.events, "started", group)
	return func() {
		if syscall.Kill(-group, 0) == nil {
			fmt.Fprintln(g.events, "ended", group)
		} else {
			fmt.Fprintln(g.events, "ended")
		}
	}
}

// Close ends the process, and leaves the job's background processes running.
func (g *Guard) Close() {
	if g.events == nil {
		return
	}
	fmt.Fprintln(g.events, "finished")
	_ = g.events.Close()
	_ = g.cmd.Wait()
}
