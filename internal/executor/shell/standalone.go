package shell

import "os"

// lightAgent is berth-agent, which starts in a tenth of the time that berth does. The zero value is none.
type lightAgent struct {
	path string
	file os.FileInfo
}

func noteAgent(path string) lightAgent {
	file, _ := os.Stat(path) // then there is none
	return lightAgent{path, file}
}

// isUsable is false once an upgrade has replaced the file.
func (a lightAgent) isUsable() bool {
	now, err := os.Stat(a.path)
	return err == nil && os.SameFile(now, a.file) && now.ModTime().Equal(a.file.ModTime())
}
