//go:build e2e && release

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
)

// smallDiskSize is the size of each disk that is filled. It has room for the agent's copy of itself.
const smallDiskSize = 32 << 20

// smallPodDisks makes the kubelet mount a tmpfs for each pod's checkout, and one for its agent, scripts and log.
var smallPodDisks = fmt.Sprintf(`
[[runners.kubernetes.pod_spec]]
name = "small disks"
patch_type = "strategic"
patch = '{"volumes": [{"name": %[1]q, "emptyDir": {"medium": "Memory", "sizeLimit": "%[3]d"}}, {"name": %[2]q, "emptyDir": {"medium": "Memory", "sizeLimit": "%[3]d"}}]}'
`, jobpod.RepoVolume, jobpod.SharedVolume, smallDiskSize)

// faultSetupTime is how long a fault waits for something to hit. One that finds nothing tries again in the next round.
const faultSetupTime = 20 * time.Second

func (h *chaos) diskFaults() []*chaosFault {
	return []*chaosFault{
		{name: "full disk under a script's files", target: "jobs", inject: func() int { return h.fillUnderScript(jobpod.RepoVolume) }},
		{name: "full disk under a script's log", target: "jobs", inject: func() int { return h.fillUnderScript(jobpod.SharedVolume) }},
		{name: "full disk in a new pod", target: "jobs", inject: h.fillNewPod},
		{name: "full disk under the managers", target: "jobs", inject: h.fillManagersDisk},
	}
}

// mountManagersDisk puts a small disk under the managers' state and temporary files, and under all that jobs on the shell write.
func (h *chaos) mountManagersDisk() {
	dir := h.stateDir()
	if err := errors.Join(os.Mkdir(dir, 0o700), unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", smallDiskSize))); err != nil {
		h.T.Fatal(err)
	}
	h.T.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }) // if not, it goes with the test bed
	h.Env = append(h.Env, "TMPDIR="+dir)
}

const fillerName = ".filler"

// fill adds to a file in dir until its disk has no room. It returns false unless dir is on a small disk, as a pod's volume is only while it is mounted.
func fill(dir string) bool {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return false
	}
	defer root.Close()
	opened, err := root.Open(".")
	if err != nil {
		return false
	}
	defer opened.Close()
	var disk unix.Statfs_t
	if unix.Fstatfs(int(opened.Fd()), &disk) != nil || disk.Type != unix.TMPFS_MAGIC || int64(disk.Blocks)*disk.Bsize > smallDiskSize {
		return false
	}
	filler, err := root.OpenFile(fillerName, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return false
	}
	defer filler.Close()
	for zeros := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(zeros)
	}
	return errors.Is(err, syscall.ENOSPC)
}

func volumeDir(pod corev1.Pod, volume string) string {
	return filepath.Join(testbedDir, "kubelet/pods", string(pod.UID), "volumes/kubernetes.io~empty-dir", volume)
}

// beforeNextScript holds the next script at its first command while act runs, and returns its hits.
func beforeNextScript(starts <-chan scriptStart, act func(scriptStart) (hits int)) int {
	select {
	case start := <-starts:
		defer close(start.resume)
		return act(start)
	case <-time.After(faultSetupTime):
		return 0
	}
}

// fillUnderScript fills a pod's volume, for good, just before its script prints and writes.
// A job whose log has no room must not notice.
func (h *chaos) fillUnderScript(volume string) int {
	return beforeNextScript(h.queue.podStarts, func(start scriptStart) int {
		if volume == jobpod.RepoVolume {
			h.queue.mayFail(start.job, podDiskFull)
		}
		pods := h.podsOf(start.job)
		if len(pods) == 1 && fill(volumeDir(pods[0], volume)) {
			return 1
		}
		return 0
	})
}

// fillNewPod fills a volume of the newest pod, for good, as soon as it is mounted. That hits the agent's start or the checkout.
func (h *chaos) fillNewPod() int {
	volume := []string{jobpod.RepoVolume, jobpod.SharedVolume}[h.random.IntN(2)]
	deadline := time.Now().Add(faultSetupTime)
	for time.Now().Before(deadline) {
		pods := h.pods("--field-selector", "status.phase=Pending", "--sort-by", ".metadata.creationTimestamp")
		if len(pods) == 0 {
			continue
		}
		pod := pods[len(pods)-1]
		job := h.queue.find(pod.Labels[jobpod.JobLabel])
		for ; h.queue.facts(job).starts == 0 && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			if fill(volumeDir(pod, volume)) {
				h.queue.mayFail(job, podDiskFull)
				return 1
			}
		}
	}
	return 0
}

// fillManagersDisk fills it as a script on the shell starts, and keeps it full until no job is running there.
// The managers must take no more jobs for the shell meanwhile.
func (h *chaos) fillManagersDisk() int {
	dir := h.stateDir()
	var began time.Time
	if beforeNextScript(h.queue.shellStarts, func(scriptStart) int {
		began = time.Now()
		if fill(dir) {
			return 1
		}
		return 0
	}) == 0 {
		return 0
	}
	h.await("the jobs on the full disk to end", func() bool {
		fill(dir) // a job that ends makes room
		return !slices.ContainsFunc(h.liveJobs(), func(job *chaosJob) bool { return job.isOnShell })
	})
	if err := os.Remove(filepath.Join(dir, fillerName)); err != nil {
		h.T.Fatal(err)
	}
	hit := h.queue.onShellSince(began)
	for _, job := range hit {
		h.queue.mayFail(job, managersDiskFull)
	}
	// Each slot has had a job, and may have had another that was being asked for.
	if most := 2 * chaosShellLimit * len(h.managers); len(hit) > most {
		h.T.Errorf("%d jobs met the managers' full disk, want at most %d", len(hit), most)
	}
	return len(hit)
}
