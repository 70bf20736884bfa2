// Package version says which release of Berth this program is, and for which platform.
package version

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
)

// Release is the release number. A manager and an agent work together only when theirs are equal.
const Release = "0.1.0"

// Platform is the operating system and architecture, as in "linux/arm64".
const Platform = runtime.GOOS + "/" + runtime.GOARCH

// revision is set by the linker where the build has no version control data.
var revision string

// source is what a program was built from.
type source struct {
	revision string
	// modified means that the work tree had changes that were not committed.
	modified bool
}

var ownSource = sync.OnceValue(func() source {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return sourceOf(info, revision)
})

// pseudoVersion matches the version that Go gives to a commit with no tag.
var pseudoVersion = regexp.MustCompile(`[-.]\d{14}-([0-9a-f]{12})$`)

func sourceOf(info *debug.BuildInfo, linked string) source {
	var commit, tag string
	var modified bool
	// `go install module@version` has no repository, and records only the module's version.
	if match := pseudoVersion.FindStringSubmatch(info.Main.Version); match != nil {
		commit = match[1]
	} else if strings.HasPrefix(info.Main.Version, "v") {
		tag = info.Main.Version
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			commit = setting.Value
		case "vcs.modified":
			modified = setting.Value == "true"
		}
	}
	commit = cmp.Or(linked, commit)
	return source{cmp.Or(commit[:min(len(commit), 8)], tag, "unknown"), modified}
}

// Revision returns the short commit of this build, or else its tag, or "unknown".
func Revision() string { return ownSource().revision }

// String describes the build in one line.
func String() string {
	built := Revision()
	if ownSource().modified {
		built += "-modified"
	}
	return fmt.Sprintf("%s (%s; %s; %s)", Release, built, runtime.Version(), Platform)
}

// Program returns the path of this program. On Linux it keeps to the running release after an upgrade has replaced the file.
func Program() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// ArchitectureOf returns Go's name for what `uname -m` prints.
func ArchitectureOf(machine string) string {
	switch machine {
	case "x86_64":
		return "amd64"
	case "aarch64":
		return "arm64"
	case "i386", "i686":
		return "386"
	case "armv6l", "armv7l":
		return "arm"
	}
	return machine
}
