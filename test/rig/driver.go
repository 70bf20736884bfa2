package rig

import (
	"fmt"
	"strings"
)

// Driver is a driver for the custom executor, as bash commands. Each but Run may be empty.
// Run has the script's path in $1, and the stage in $2.
type Driver struct {
	Config, Prepare, Run, Cleanup string
	// Isolated means that jobs do not have the test's disk.
	Isolated bool
}

// ReportExitCode ends a Driver's Run. It passes on the exit code of the command before it.
const ReportExitCode = `
code=$?
[ "$code" -ne 0 ] || exit 0
echo "$code" >"$BUILD_EXIT_CODE_FILE"
exit "$BUILD_FAILURE_EXIT_CODE"`

// LocalDriver returns a driver that runs each stage on this host, in the managers' working folder.
func (r *Rig) LocalDriver() Driver {
	return Driver{
		Config: fmt.Sprintf(`echo '{"builds_dir": "%[1]s/builds", "cache_dir": "%[1]s/cache", "builds_dir_is_shared": true}'`, r.Dir),
		Run:    `"$1"` + ReportExitCode,
	}
}

// UseDriver makes the rig's executor custom, with that driver.
func (r *Rig) UseDriver(driver Driver) {
	var table strings.Builder
	for step, commands := range map[string]string{"config": driver.Config, "prepare": driver.Prepare, "run": driver.Run, "cleanup": driver.Cleanup} {
		if commands != "" {
			fmt.Fprintf(&table, "%[1]s_exec = 'bash'\n%[1]s_args = ['-c', %[2]q, %[1]q]\n", step, commands)
		}
	}
	r.Executor = "custom"
	r.Driver = driver
	r.Table = table.String()
}
