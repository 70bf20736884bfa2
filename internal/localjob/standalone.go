package localjob

import "os"

// standaloneAgent is the program berth-agent, which starts in a tenth of the time that berth does. The zero value means that there is none.
type standaloneAgent struct {
	path string
	file os.FileInfo
}

// statAgent remembers which file is at the path now, so that isUsable can notice an upgrade.
func statAgent(path string) standaloneAgent {
	file, _ := os.Stat(path) // without a file, it is never usable
	return standaloneAgent{path: path, file: file}
}

// isUsable reports whether the file is still the one that statAgent saw, and so of the manager's release.
func (a standaloneAgent) isUsable() bool {
	now, err := os.Stat(a.path)
	return err == nil && os.SameFile(now, a.file) && now.ModTime().Equal(a.file.ModTime())
}
