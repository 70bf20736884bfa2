package uplink

import (
	"os"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
)

// openOnFailingDisk returns an uplink, and a function that makes the writes to its file fail, or work again.
func openOnFailingDisk(t *testing.T, s *server) (_ *Uplink, setFailing func(bool)) {
	t.Helper()
	path := t.TempDir() + "/log"
	files := map[bool]*os.File{}
	for _, mode := range []int{os.O_RDWR, os.O_RDONLY} {
		file, err := os.OpenFile(path, mode|os.O_CREATE, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = file.Close() })
		files[mode == os.O_RDONLY] = file
	}
	u := open(t, s)
	u.spool.close()
	return u, func(fails bool) { u.spool.file = files[fails] }
}

func TestALogIsWholeAlthoughItsDiskIsFullAtTimes(t *testing.T) {
	s := &server{}
	u, setFailing := openOnFailingDisk(t, s)
	for i, fails := range []bool{false, true, true, false, false, true, true} {
		setFailing(fails)
		text := numberedLines(10*i, 10*i+10)
		if _, err := u.Write([]byte(text)); err != nil {
			t.Fatal(err)
		}
		if !fails && len(u.spool.unwritten) > 0 {
			t.Error("the log stays in memory, although the disk has room")
		}
		if i%3 == 2 {
			if err := u.Flush(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
	}
	finish(t, u)
	whole := numberedLines(0, 70)
	if string(s.log) != whole || s.final.Output.Bytesize != int64(len(whole)) {
		t.Errorf("GitLab has %+v for the log:\n%s", s.final.Output, s.log)
	}
}

func TestALogThatFitsNeitherDiskNorMemorySaysSoOnce(t *testing.T) {
	s := &server{}
	u, setFailing := openOnFailingDisk(t, s)
	setFailing(true)
	var refusals int
	for range 6 {
		if _, err := u.Write([]byte(strings.Repeat("x", maxSpoolMemory/4))); err != nil {
			refusals++
		}
	}
	finish(t, u)
	end := string(s.log[maxSpoolMemory:])
	if refusals != 2 || !strings.HasPrefix(end, "\n") || strings.Count(end, "Parts of the log are missing") != 1 || s.final.State != gitlab.Success {
		t.Errorf("after %d refusals, the job is %q, and its log ends with %.300q", refusals, s.final.State, end)
	}
}
