//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/test/rig"
)

var (
	anyHeading = regexp.MustCompile(`(?m)^#+ `)
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	// exampleValues matches a block that only sets variables, which readers give their own values.
	exampleValues = regexp.MustCompile(`^([A-Z_]+=[^\s$]+\s+)+$`)
)

// pageReader runs the commands of a page in docs, section by section, as its reader would.
type pageReader struct {
	rig  *rig.Rig
	page string
	// shell returns the command for a bash with these arguments.
	shell func(ctx context.Context, args ...string) *exec.Cmd
}

// newPageReader returns one who works on this machine, in a folder of their own, with berth on the PATH.
// The variables take the place of the page's examples.
func newPageReader(r *rig.Rig, page string, variables ...string) pageReader {
	dir := r.T.TempDir()
	return pageReader{r, page, func(ctx context.Context, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, "bash", args...)
		cmd.Dir = dir
		cmd.Env = slices.Concat(os.Environ(), variables, []string{"PATH=" + filepath.Dir(rig.Program) + ":" + os.Getenv("PATH")})
		return cmd
	}}
}

// commandsUnder returns the commands between the heading and the next one.
func commandsUnder(t *testing.T, page, heading string) (script string) {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(text), "# "+heading+"\n")
	for _, block := range shellBlock.FindAllStringSubmatch(anyHeading.Split(rest, 2)[0], -1) {
		if !exampleValues.MatchString(block[1]) {
			script += block[1]
		}
	}
	if script == "" {
		t.Fatalf("%s has no commands under %q", page, heading)
	}
	return script
}

// follow runs the commands of those sections in one shell, and returns what they print. Each command must succeed.
func (p pageReader) follow(headings ...string) string {
	p.rig.T.Helper()
	return p.begin(headings...)()
}

// begin is follow for commands that wait for something which the test has yet to do.
func (p pageReader) begin(headings ...string) (wait func() string) {
	t := p.rig.T
	t.Helper()
	var script strings.Builder
	for _, heading := range headings {
		script.WriteString(commandsUnder(t, p.page, heading))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*rig.Patience)
	t.Cleanup(cancel)
	var output bytes.Buffer
	cmd := p.shell(ctx, "-eux", "-o", "pipefail", "-c", script.String())
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.WaitDelay = time.Second
	ended := make(chan error, 1)
	go func() { ended <- cmd.Run() }()
	return func() string {
		t.Helper()
		for {
			select {
			case err := <-ended:
				if err != nil {
					t.Fatalf("%s, %q: %v\n%s", p.page, headings, err, &output)
				}
				t.Logf("%q:\n%s", headings, &output)
				return output.String()
			case <-time.After(time.Second):
				p.rig.GitLab.EndLongPolls() // a manager that is leaving waits for its request
			}
		}
	}
}
