// Package diskspace tells whether a disk is full.
package diskspace

import (
	"fmt"
	"syscall"
)

// leastFreeBytes is more than none, since a program whose write has failed often removes its file.
const leastFreeBytes = 1 << 20

// Check returns an error, which is a syscall.ENOSPC, if the disk that holds dir is full. It returns nil if that cannot be told.
func Check(dir string) error {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) == nil && isFull(&disk) {
		return fmt.Errorf("the disk of %s is full (%w)", dir, syscall.ENOSPC)
	}
	return nil
}

// isFull counts the blocks that are kept for root as free only for root.
// A file system that has no limit on blocks or on files reports a total of 0.
func isFull(disk *syscall.Statfs_t) bool {
	free := disk.Bavail
	if syscall.Geteuid() == 0 {
		free = disk.Bfree
	}
	return (disk.Blocks > 0 && free*uint64(disk.Bsize) < leastFreeBytes) || (disk.Files > 0 && disk.Ffree == 0)
}
