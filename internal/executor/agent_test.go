package executor

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/version"
)

// install puts a program beside the test's own, until the test ends.
func install(t *testing.T, name, text string) string {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(filepath.Dir(self), name)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Remove(path) })
	if _, err := file.WriteString(text); err != nil {
		t.Error(err)
	}
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAnAgentForAnotherPlatformMustBeBesideTheProgram(t *testing.T) {
	if _, err := FindAgent(t.Context(), "plan9", "386"); err == nil || !strings.Contains(err.Error(), "GOOS=plan9 GOARCH=386") {
		t.Errorf("got %v, want how to build it", err)
	}
	want := install(t, "berth-agent-plan9-386", "")
	if got, err := FindAgent(t.Context(), "plan9", "386"); got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestTheProgramIsItsOwnAgentOnlyIfItIsStatic(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	want := install(t, "berth-agent-"+runtime.GOOS+"-"+runtime.GOARCH, "")
	if isStatic(self) { // which depends on whether the test is built with cgo
		want = self
	}
	got, err := FindAgent(t.Context(), runtime.GOOS, runtime.GOARCH)
	if err != nil {
		t.Fatal(err)
	}
	gotFile, _ := os.Stat(got)
	wantFile, _ := os.Stat(want)
	if !os.SameFile(gotFile, wantFile) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOnlyASiblingOfTheSameBuildIsUsed(t *testing.T) {
	for build, isUsed := range map[string]bool{version.String(): true, "another": false} {
		t.Run(build, func(t *testing.T) {
			path := install(t, "berth-agent", "#!/bin/sh\necho 'berth-agent "+build+"'\n")
			if got := SiblingAgent(t.Context()); (got == path) != isUsed {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAProgramThatNamesALoaderIsNotStatic(t *testing.T) {
	for segment, want := range map[elf.ProgType]bool{elf.PT_LOAD: true, elf.PT_INTERP: false} {
		header := elf.Header64{Version: uint32(elf.EV_CURRENT), Phoff: 64, Phentsize: 56, Phnum: 1}
		copy(header.Ident[:], append([]byte(elf.ELFMAG), byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)))
		var program bytes.Buffer
		_ = binary.Write(&program, binary.LittleEndian, header)
		_ = binary.Write(&program, binary.LittleEndian, elf.Prog64{Type: uint32(segment)})
		path := filepath.Join(t.TempDir(), "program")
		if err := os.WriteFile(path, program.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := isStatic(path); got != want {
			t.Errorf("with a %s segment: got %t", segment, got)
		}
	}
}
