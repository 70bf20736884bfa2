package localjob

import (
	"fmt"
	"os"
	"os/user"
	"strconv"

	"github.com/berth-ci/berth/internal/jobexec"
	"github.com/berth-ci/berth/internal/version"
)

// AgentProcessAs returns how to start this program as a job's account. Only that account and root can.
func AgentProcessAs(uid int) (jobexec.Process, error) {
	program, err := version.Program()
	if err != nil {
		return jobexec.Process{}, err
	}
	process := jobexec.Process{Path: program, Dir: "/"}
	if uid == os.Geteuid() {
		return process, nil
	}
	owner, err := user.LookupId(strconv.Itoa(uid))
	if err != nil {
		return jobexec.Process{}, fmt.Errorf("its account cannot be found: %w", err)
	}
	if os.Geteuid() != 0 {
		return jobexec.Process{}, fmt.Errorf("it runs as %[1]s, so only %[1]s and root may open a shell in it", owner.Username)
	}
	account, err := lookUpAccount(owner.Username, nil)
	process.Credential = account.credential
	return process, err
}
