package diskspace

import (
	"syscall"
	"testing"
)

func TestADiskIsFullWithoutBlocksOrInodes(t *testing.T) {
	for name, c := range map[string]struct {
		disk syscall.Statfs_t
		want bool
	}{
		"room":        {syscall.Statfs_t{Bsize: 4096, Blocks: 1000, Bfree: 256, Bavail: 256, Files: 10, Ffree: 1}, false},
		"a few pages": {syscall.Statfs_t{Bsize: 4096, Blocks: 1000, Bfree: 255, Bavail: 255, Files: 10, Ffree: 1}, true},
		"no inode":    {syscall.Statfs_t{Bsize: 4096, Blocks: 1000, Bfree: 900, Bavail: 900, Files: 10}, true},
		"no limits":   {syscall.Statfs_t{Bsize: 4096}, false},
	} {
		if got := isFull(&c.disk); got != c.want {
			t.Errorf("with %s, isFull() = %t", name, got)
		}
	}
}

func TestAMissingFolderIsNotFull(t *testing.T) {
	if err := Check(t.TempDir() + "/missing"); err != nil {
		t.Error(err)
	}
}
