package debugshell

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
)

// On a host, a job's Spec is in its temporary folder, which only the runner's config leads to. So a link to it has the job's name.
// The link holds no secret, and its owner is the job's account.

// LinkDir is where every account finds the links, whatever its TMPDIR.
const LinkDir = "/tmp"

const linkPrefix = "berth-job-"

// linkName has the job's name as its group. Any account can make a link, so no other text of one is shown to a user.
var linkName = regexp.MustCompile(`^` + linkPrefix + `(\d+-[0-9a-f]+)\.\w+$`)

// NewLinkPath returns a path in dir for the link of the job with that job.Record.NameOnHost. No other account can guess it, and take it first.
func NewLinkPath(dir, name string) string {
	return filepath.Join(dir, linkPrefix+name+"."+rand.Text())
}

// HostJob is a job that runs on this host.
type HostJob struct {
	// Name is its job.Record.NameOnHost.
	Name string
	// UID is that of its account.
	UID int
	// SpecFile is chosen by that account, so no other should read it.
	SpecFile string
}

// FindOnHost returns the jobs with that id which have a link in dir.
func FindOnHost(dir string, jobID int64) ([]HostJob, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var found []HostJob
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), fmt.Sprintf("%s%d-", linkPrefix, jobID)) {
			continue
		}
		if each, isRunning := readLink(filepath.Join(dir, entry.Name())); isRunning {
			found = append(found, each)
		}
	}
	return found, nil
}

// readLink returns the job of a link that leads to a file of the link's own account, or into a folder that only another account can enter.
// So no account is made to run what another has written, even by a link of its own that has been moved here.
func readLink(path string) (_ HostJob, isRunning bool) {
	name := linkName.FindStringSubmatch(filepath.Base(path))
	var link, spec syscall.Stat_t
	target, err := os.Readlink(path)
	if name == nil || err != nil || !filepath.IsAbs(target) || syscall.Lstat(path, &link) != nil {
		return HostJob{}, false
	}
	found := HostJob{Name: name[1], UID: int(link.Uid), SpecFile: target}
	if err := syscall.Lstat(target, &spec); err != nil {
		return found, errors.Is(err, fs.ErrPermission) && found.UID != os.Geteuid()
	}
	return found, spec.Uid == link.Uid && spec.Mode&syscall.S_IFMT == syscall.S_IFREG
}
