package emulator

import (
	"path/filepath"
	"testing"
)

// PowerShellOffline holds the variables that keep pwsh from calling Microsoft. Every pwsh in a test must have them.
var PowerShellOffline = []string{"POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off"}

// PowerShellDir returns the folder of pwsh, whose libraries are in ../lib. It treats a missing one as Find does.
func PowerShellDir(t *testing.T) string {
	t.Helper()
	return filepath.Dir(Find(t, "powershell/powershell/pwsh"))
}
