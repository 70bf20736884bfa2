package localjob

import (
	"context"

	"github.com/berth-ci/berth/internal/jobexec"
)

// ExecAgent runs this program with the command's Argv, as the job's account.
func (j *Job) ExecAgent(ctx context.Context, command jobexec.Command) (int, error) {
	account := j.store.account
	process := jobexec.Process{Path: j.store.program, Dir: "/", Env: account.env, Credential: account.credential}
	return jobexec.Local(ctx, process, command)
}
