package script

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/job"
)

// expectLiteral gives the values to real shells as variables, and the first as a folder's name and in an entry that is only echoed.
func expectLiteral(t *testing.T, values ...string) {
	t.Helper()
	name := strings.ReplaceAll(values[0], "/", "")
	dir := filepath.Join(t.TempDir(), "d"+name[:min(len(name), 200)])
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	comment, _, _ := strings.Cut(values[0], "\n")
	comment = strings.TrimSpace("# " + comment)
	script, show, shown := Script{Dir: dir}, `printf '%s|' "$PWD"`, dir+"|"
	for i, value := range values {
		key := "V" + strconv.Itoa(i)
		script.Env, show, shown = append(script.Env, key+"="+value), show+` "$`+key+`"`, shown+value+"|"
	}
	script.Entries = []string{comment, show}
	want := boldGreen + "$ " + comment + reset + "\n" + boldGreen + "$ " + show + reset + "\n" + shown
	for _, shell := range []string{"sh", "bash"} {
		var stdout, stderr bytes.Buffer
		local := NewLocal(t.TempDir(), &stdout, &stderr, nil)
		script.Shell = job.Shell{Name: shell}
		result, err := local.Run(t.Context(), script.Command())
		local.Close()
		if err != nil || result.ExitCode != 0 || stdout.String() != want || stderr.Len() > 0 {
			t.Fatalf("%s: %v, exit code %d\n got %q\nwant %q\n%s", shell, err, result.ExitCode, &stdout, want, &stderr)
		}
	}
}

func TestAnyTextStaysTextInAShell(t *testing.T) {
	pieces := []string{"'", `"`, `\`, "$HOME", "$(exit 9)", "`exit 9`", "\n", "\r", "\t", " ", "!", "*", "%s", "#", ";", "é", "\xff", "\x01", "\x7f", "\x81", "-n", "=", "~"}
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		values := make([]string, 50)
		for i := range values {
			for range random.IntN(12) {
				values[i] += pieces[random.IntN(len(pieces))]
			}
		}
		t.Run("seed "+strconv.FormatUint(seed, 10), func(t *testing.T) { expectLiteral(t, values...) })
	}
}

func FuzzQuoting(f *testing.F) {
	for _, text := range []string{"", "'", `'\''`, "a\nb", `trailing\`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "\x00") || len(text) > 50_000 {
			t.Skip("no environment can hold it")
		}
		expectLiteral(t, text)
	})
}
