package cache

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/agent/archive"
)

// A delta is stored as a zip of these members, so that any unzip can show it. Every later release must read this format.
const (
	// baseMember has the ID of the base that the delta is for. Its name has the format's version.
	baseMember = "base-1"
	// droppedMember has the names of the base's entries that are changed or deleted, each followed by a NUL.
	droppedMember = "dropped"
	// filesMember has the new and changed entries, as a tar with zstd.
	filesMember = "files.tar.zst"
)

// maxListSize bounds what is read into memory: a member of a delta, or a keptIndex.
const maxListSize = 512 << 20

// delta is a delta whose checksums have been verified.
type delta struct {
	baseID  string
	dropped map[string]bool
	files   *io.SectionReader
}

// writeDelta writes a delta whose filesMember comes from packFiles.
func writeDelta(w io.Writer, baseID string, dropped map[string]bool, packFiles func(io.Writer) error) error {
	var list strings.Builder
	for _, name := range slices.Sorted(maps.Keys(dropped)) {
		list.WriteString(name)
		list.WriteByte(0)
	}
	container := zip.NewWriter(w)
	for _, text := range []struct{ name, content string }{{baseMember, baseID}, {droppedMember, list.String()}} {
		member, err := container.Create(text.name)
		if err != nil {
			return err
		}
		if _, err := io.WriteString(member, text.content); err != nil {
			return err
		}
	}
	member, err := container.CreateHeader(&zip.FileHeader{Name: filesMember, Method: zip.Store})
	if err != nil {
		return err
	}
	if err := packFiles(member); err != nil {
		return err
	}
	return container.Close()
}

// readDelta reads and verifies a whole delta. Its error is an archive.ErrDamaged.
func readDelta(content io.ReaderAt, size int64) (delta, error) {
	d, err := parseDelta(content, size)
	if err != nil {
		return delta{}, fmt.Errorf("%w: %w", archive.ErrDamaged, err)
	}
	return d, nil
}

func parseDelta(content io.ReaderAt, size int64) (delta, error) {
	container, err := zip.NewReader(content, size)
	if err != nil {
		return delta{}, err
	}
	members := container.File
	if len(members) != 3 || members[0].Name != baseMember || members[1].Name != droppedMember || members[2].Name != filesMember {
		return delta{}, errors.New("it is not a delta that this release can read")
	}
	if members[0].UncompressedSize64 > maxListSize || members[1].UncompressedSize64 > maxListSize {
		return delta{}, fmt.Errorf("it lists more than %d MiB of names", maxListSize>>20)
	}
	var baseID, list strings.Builder
	if err := errors.Join(copyMember(&baseID, members[0]), copyMember(&list, members[1]), copyMember(io.Discard, members[2])); err != nil {
		return delta{}, err
	}
	offset, err := members[2].DataOffset()
	if err != nil {
		return delta{}, err
	}
	d := delta{
		baseID:  baseID.String(),
		dropped: map[string]bool{},
		files:   io.NewSectionReader(content, offset, int64(members[2].CompressedSize64)),
	}
	for name := range strings.FieldsFuncSeq(list.String(), func(r rune) bool { return r == 0 }) {
		d.dropped[name] = true
	}
	return d, nil
}

// copyMember also verifies the member's checksum.
func copyMember(w io.Writer, member *zip.File) error {
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = bufio.NewReaderSize(content, 128<<10).WriteTo(w)
	return err
}
