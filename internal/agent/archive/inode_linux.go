package archive

import (
	"io/fs"
	"syscall"
)

func inodeOf(info fs.FileInfo) inode {
	stat := info.Sys().(*syscall.Stat_t)
	return inode{number: stat.Ino, links: uint64(stat.Nlink), changed: stat.Ctim.Nano()} //nolint:unconvert // it is narrower on arm64
}
