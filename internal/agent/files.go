package agent

import (
	"context"
	"os"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/diskspace"
	"github.com/berth-ci/berth/internal/joblog"
)

// selectedFiles are files of the project, for a cache or an artifact. The caller closes the root.
type selectedFiles struct {
	root  *os.Root
	names []string
}

// selectFiles finds the project's files that a selection matches, and logs what it found.
func (e *engine) selectFiles(ctx context.Context, selection archive.Selection, untracked bool, log joblog.Messages) (selectedFiles, error) {
	root, err := e.projectDir.open()
	if err != nil {
		return selectedFiles{}, err
	}
	selection.Paths = e.shellExpand(log, selection.Paths...)
	selection.Exclude = e.shellExpand(log, selection.Exclude...)
	if untracked {
		if selection.Extra, err = e.git().Untracked(ctx); err != nil {
			log.Warnf("untracked: %v", err)
		}
		log.Printf("untracked: found %d files", len(selection.Extra))
	}
	files, err := archive.Select(ctx, root, selection)
	if err != nil {
		_ = root.Close()
		return selectedFiles{}, err
	}
	e.logMatches(files, log)
	return selectedFiles{root, files.Names}, nil
}

// logMatches logs how many files each pattern matched.
func (e *engine) logMatches(files archive.Files, log joblog.Messages) {
	for _, match := range files.Matches {
		switch {
		case match.Err != nil:
			log.Warnf("%s: %v", match.Pattern, match.Err)
		case match.Count == 0:
			log.Warnf("%s: no matching files. Paths are relative to %s", match.Pattern, e.plan.ProjectDir)
		default:
			log.Printf("%s: found %d matching files and folders", match.Pattern, match.Count)
		}
	}
	if files.Excluded > 0 {
		log.Printf("Excluded %d of them", files.Excluded)
	}
}

// warnOfFullDisk names a likely cause of a failure. Git and many other programs do not say why a write has failed.
func (e *engine) warnOfFullDisk() {
	for _, dir := range []string{e.plan.ProjectDir, e.backend.scratchDir()} {
		if err := diskspace.Check(dir); err != nil {
			e.log.Warnf("This may be why the job has failed: %v", err)
			return
		}
	}
}

// tempFile returns an unlinked file in the job's temporary folder, which is on the disk that was sized for the project.
func (e *engine) tempFile() (*os.File, error) {
	if err := e.tempDir.checkNoLink(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(e.tempDir.real, 0o700); err != nil { // the script may have removed it
		return nil, err
	}
	file, err := os.CreateTemp(e.tempDir.real, "archive")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
