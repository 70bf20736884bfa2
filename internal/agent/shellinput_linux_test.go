package agent

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestAShellRunsTheLineThatIsWrittenToItsInput(t *testing.T) {
	var printed strings.Builder
	shell := exec.CommandContext(t.Context(), "sh")
	shell.Stdout = &printed
	_, err := shell.StdinPipe()
	must(t, err)
	must(t, shell.Start())

	must(t, writeToInput("/proc/"+strconv.Itoa(shell.Process.Pid), "exec echo started\n"))
	must(t, shell.Wait())
	expectEqual(t, "output", "started\n", printed.String())
}

func TestNothingIsWrittenToAnInputThatIsAFile(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "input"))
	must(t, err)
	defer file.Close()
	process := exec.Command("sleep", "600")
	process.Stdin = file
	must(t, process.Start())
	t.Cleanup(func() {
		_ = process.Process.Kill()
		_ = process.Wait()
	})

	must(t, writeToInput("/proc/"+strconv.Itoa(process.Process.Pid), "a line\n"))
	expectEqual(t, "content", "", readJobFile(file.Name()))
}
