// Package version says which release of Berth this program is.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Release is the release number. A manager and an agent work together only when theirs are equal.
const Release = "0.1.0"

// Platform is the operating system and architecture, as in "linux/arm64".
const Platform = runtime.GOOS + "/" + runtime.GOARCH

// revision is set by the linker where the build has no version control data.
var revision string

// Revision returns the short commit of this build, or "unknown".
func Revision() string {
	commit := revision
	if info, ok := debug.ReadBuildInfo(); ok && commit == "" {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				commit = setting.Value
			}
		}
	}
	if commit == "" {
		return "unknown"
	}
	return commit[:min(len(commit), 8)]
}

// String describes the build in one line.
func String() string {
	return fmt.Sprintf("%s (%s; %s; %s)", Release, Revision(), runtime.Version(), Platform)
}
