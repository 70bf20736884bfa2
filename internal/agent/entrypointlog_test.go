package agent

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/joblog"
)

func TestAllThatAnEntrypointHasPrintedIsLoggedMasked(t *testing.T) {
	for _, sandboxed := range []bool{false, true} {
		var got bytes.Buffer
		log, name := joblog.New(&got, joblog.Options{Secrets: []string{"hunter2"}}), filepath.Join(t.TempDir(), "output")
		copier, err := openEntrypointLog(name, sandboxed, log.Stream(entrypointStream, joblog.Stdout))
		if err != nil {
			t.Fatal(err)
		}
		moreThanAPipeHolds := strings.Repeat("line\n", 100_000)
		for _, text := range []string{moreThanAPipeHolds + "hun", "ter2"} {
			file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
			if err != nil {
				t.Fatal(err)
			}
			if _, err := file.WriteString(text); err != nil {
				t.Fatal(err)
			}
			_ = file.Close()
		}
		copier.stop()
		if got.String() != moreThanAPipeHolds+"[MASKED]\n" {
			t.Errorf("sandboxed=%t: got %d bytes, ending %q", sandboxed, got.Len(), got.Bytes()[max(got.Len()-20, 0):])
		}
	}
}
