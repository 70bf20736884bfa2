package agent

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/berth-ci/berth/internal/agent/archive"
	"github.com/berth-ci/berth/internal/job"
)

// selectedFiles are files of the project, for a cache or an artifact. The caller closes the root.
type selectedFiles struct {
	root  *os.Root
	names []string
}

// selectFiles finds the project's files that a selection matches, and logs what it found.
func (e *engine) selectFiles(ctx context.Context, selection archive.Selection, untracked bool) (selectedFiles, error) {
	root, err := e.projectDir.open()
	if err != nil {
		return selectedFiles{}, err
	}
	selection.Paths = e.shellExpand(selection.Paths...)
	selection.Exclude = e.shellExpand(selection.Exclude...)
	if untracked {
		if selection.Extra, err = e.git().Untracked(ctx); err != nil {
			e.log.Warnf("untracked: %v", err)
		}
		e.log.Printf("untracked: found %d files", len(selection.Extra))
	}
	files, err := archive.Select(ctx, root, selection)
	if err != nil {
		_ = root.Close()
		return selectedFiles{}, err
	}
	e.logMatches(files)
	return selectedFiles{root, files.Names}, nil
}

func (c selectedFiles) pack(ctx context.Context, w io.Writer, packing job.Packing) error {
	return archive.Pack(ctx, w, c.root, c.names, archive.Format(packing.Format), archive.Level(packing.Level))
}

// logMatches logs how many files each pattern matched.
func (e *engine) logMatches(files archive.Files) {
	for _, match := range files.Matches {
		switch {
		case match.Err != nil:
			e.log.Warnf("%s: %v", match.Pattern, match.Err)
		case match.Count == 0:
			e.log.Warnf("%s: no matching files. Paths are relative to %s", match.Pattern, e.plan.ProjectDir)
		default:
			e.log.Printf("%s: found %d matching files and folders", match.Pattern, match.Count)
		}
	}
	if files.Excluded > 0 {
		e.log.Printf("Excluded %d of them", files.Excluded)
	}
}

// unpack extracts an archive over the project folder.
func (e *engine) unpack(ctx context.Context, file *os.File) (archive.Fingerprint, error) {
	root, err := e.projectDir.open()
	if err != nil {
		return archive.Fingerprint{}, err
	}
	defer root.Close()
	content, err := contentOf(file)
	if err != nil {
		return archive.Fingerprint{}, err
	}
	return archive.Unpack(ctx, root, content, content.Size())
}

func isDamaged(err error) bool { return errors.Is(err, archive.ErrDamaged) }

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

// contentOf returns a reader of all that the file holds now.
func contentOf(file *os.File) (*io.SectionReader, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(file, 0, info.Size()), nil
}

// overwrite empties the file and returns a writer at its start, for a download that may be repeated.
func overwrite(file *os.File) (io.Writer, error) {
	if err := file.Truncate(0); err != nil {
		return nil, err
	}
	return io.NewOffsetWriter(file, 0), nil
}
