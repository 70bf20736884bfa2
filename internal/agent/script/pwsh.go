package script

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"strings"

	"github.com/berth-ci/berth/internal/job"
)

// ErrNoPowerShell means that there is no pwsh where a script was to run.
var ErrNoPowerShell = errors.New(`this runner has shell = "pwsh", and there is no pwsh on the PATH`)

// powerShell is the dialect of pwsh.
type powerShell struct{}

func (powerShell) cannotExecute() int { return 1 }

// exitIfFailed follows each entry, since a program that fails does not stop PowerShell. A cmdlet has no exit code.
const exitIfFailed = `if (-not $?) { if ($LASTEXITCODE) { exit $LASTEXITCODE }; exit 1 }`

// returnIfFailed takes its place in a file that pwsh is started on, where `exit` would lose output. See callScript.
const returnIfFailed = `if (-not $?) { $Host.SetShouldExit($LASTEXITCODE ? $LASTEXITCODE : 1); return }`

// assignLines does what assign does, for each line of a file that is an assignment to a valid name.
const assignLines = `Get-Content -LiteralPath %s -ErrorAction Ignore | ForEach-Object {
	if ($_ -cmatch '^([A-Za-z_][A-Za-z0-9_]*)=(.*)$') {
		[Environment]::SetEnvironmentVariable($Matches[1], $Matches[2])
		Set-Variable -Name $Matches[1] -Value $Matches[2] -ErrorAction Ignore
	}
}`

func (p powerShell) render(s Script) Command {
	// A job's variable of that name comes later, and wins.
	lines := []string{`$ErrorActionPreference = 'Stop'`}
	for _, file := range s.Files {
		lines = append(lines,
			fmt.Sprintf("$null = [IO.Directory]::CreateDirectory(%s)", p.quote(path.Dir(file.Path))),
			fmt.Sprintf("if ([IO.File]::Exists(%[1]s) -and ([IO.FileInfo]%[1]s).IsReadOnly) { [IO.File]::Delete(%[1]s) }", p.quote(file.Path)),
			fmt.Sprintf("[IO.File]::WriteAllText(%s, %s)", p.quote(file.Path), p.quote(file.Content)))
	}
	// The second line is for .NET's methods, which do not follow PowerShell's location.
	lines = append(lines,
		"Set-Location -LiteralPath "+p.quote(s.Dir),
		"[Environment]::CurrentDirectory = "+p.quote(s.Dir))
	for _, variable := range s.Env {
		lines = append(lines, p.assign(variable, s.Shell.Trace)...)
	}
	if s.EnvFile != "" {
		lines = append(lines, fmt.Sprintf(assignLines, p.quote(s.EnvFile)))
	}
	if s.Shell.Trace {
		// Level 2 prints only the start of each value that is assigned, and so a part of a secret that no mask matches.
		lines = append(lines, "Set-PSDebug -Trace 1")
	}
	afterEntry := exitIfFailed
	if s.IsStandalone {
		afterEntry = returnIfFailed
	}
	for number, entry := range s.Entries {
		entry = strings.TrimSpace(entry)
		// A bare string is printed in order with the objects that the entries output.
		lines = append(lines, p.quote(s.echoOf(number, entry)), entry, afterEntry)
	}
	if s.StateFile != "" { // PowerShell cannot read the umask
		lines = append(lines, "/bin/sh -c "+p.quote(posix{}.saveState(s.StateFile)))
	}
	// The block is gitlab-runner's scope too. Without it, pwsh prints nothing about a bracket that is still open at the end.
	text := "& {\n" + strings.Join(lines, "\n") + "\n}\n"
	return Command{Shell: s.Shell, Env: FilterEnv(s.Env), Text: []byte(text)}
}

// assign returns the lines that make a "KEY=value" entry both $env:KEY and $KEY. A name that PowerShell keeps read-only, such as HOST, is only the former.
func (p powerShell) assign(variable string, trace bool) []string {
	key, value, _ := strings.Cut(variable, "=")
	lines := []string{
		fmt.Sprintf("$env:%s = %s", key, p.quote(value)),
		fmt.Sprintf(`Set-Variable -Name %[1]s -Value "$env:%[1]s" -ErrorAction Ignore`, key),
	}
	if trace {
		lines = append(lines, fmt.Sprintf(`"DEBUG: %[1]s=$env:%[1]s"`, key))
	}
	return lines
}

// quoteEscaper doubles each of the five characters that end a single-quoted string in PowerShell.
var quoteEscaper = strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛")

// quote returns text as a string that PowerShell reads literally.
func (powerShell) quote(text string) string { return "'" + quoteEscaper.Replace(text) + "'" }

func (powerShell) write(dir string, command Command) (scriptFile, error) {
	script, err := createWith(dir, ".berth.script*.ps1", string(command.Text))
	if err != nil {
		return nil, err
	}
	return powerShellFile{script}, nil
}

// powerShellFile is a script for pwsh.
type powerShellFile struct{ script *os.File }

// callScript runs a script file, and ends with its exit code. With `-File` or `exit`, pwsh would end before it has printed
// a table whose columns it is still measuring, and all output that follows that table.
const callScript = `& %s; if (-not $?) { $Host.SetShouldExit($LASTEXITCODE ? $LASTEXITCODE : 1) }`

func (f powerShellFile) shell() (*exec.Cmd, error) {
	pwsh, err := exec.LookPath(job.PowerShell)
	if err != nil {
		return nil, ErrNoPowerShell
	}
	call := fmt.Sprintf(callScript, powerShell{}.quote(f.script.Name()))
	return exec.Command(pwsh, "-NoProfile", "-NonInteractive", "-Command", call), nil
}

// exitCode trusts the shell's status: with no profile, nothing can end pwsh with 0 before the script.
func (powerShellFile) exitCode(shellStatus int) (int, error) { return shellStatus, nil }

func (f powerShellFile) remove() { closeAndRemove(f.script) }
