package script

import (
	"slices"
	"syscall"
	"time"
)

// killDelay is how long a stopped script has between SIGTERM and SIGKILL.
const killDelay = 10 * time.Second

// stopScript ends a script's process group and the background ones, and gives their traps time to run.
// It returns what exited delivers.
func stopScript(group int, exited <-chan int, background []int) int {
	groups := slices.Concat(background, []int{group})
	deadline := time.Now().Add(killDelay)
	signalGroups(groups, syscall.SIGTERM)
	killer := time.AfterFunc(killDelay, func() { signalGroups([]int{group}, syscall.SIGKILL) })
	status := <-exited
	killer.Stop()
	killAt(deadline, groups)
	return status
}

// stopGroups ends process groups whose leaders have been reaped.
func stopGroups(groups []int) {
	signalGroups(groups, syscall.SIGTERM)
	killAt(time.Now().Add(killDelay), groups)
}

// killAt waits for the groups to end, and kills those that are left at the deadline.
func killAt(deadline time.Time, groups []int) {
	for {
		groups = slices.DeleteFunc(groups, hasEnded)
		if len(groups) == 0 || time.Now().After(deadline) {
			signalGroups(groups, syscall.SIGKILL)
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// hasEnded reports whether a process group is gone. It first reaps this process's own dead children in it, since they count as members.
func hasEnded(group int) bool {
	for {
		reaped, _ := syscall.Wait4(-group, nil, syscall.WNOHANG, nil)
		if reaped <= 0 {
			return !groupExists(group)
		}
	}
}

func signalGroups(groups []int, signal syscall.Signal) {
	for _, group := range groups {
		_ = syscall.Kill(-group, signal)
	}
}

func groupExists(group int) bool { return syscall.Kill(-group, 0) == nil }

// idIsReused reports whether a process has the id of a leader that was reaped. The group of that id is then not the job's.
func idIsReused(group int) bool { return syscall.Kill(group, 0) == nil }
