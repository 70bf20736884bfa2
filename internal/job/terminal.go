package job

// The agent's role "terminal" runs the role "debug" on a TTY, for GitLab's web terminal. It hangs that up when its own input ends.

// TerminalArgs returns the command line of that role in a job's build container, which can start before the agent has been copied there.
func TerminalArgs() []string {
	return []string{"sh", "-c", `until [ -e ` + SharedAgent + ` ]; do sleep 0.05 || sleep 1; done 2>/dev/null; exec ` + SharedAgent + ` terminal`}
}

// TerminalArgsOnHost returns it for a job that runs on this host. The program must run as the job's account.
func (r Record) TerminalArgsOnHost() []string {
	return []string{"berth", "agent", "terminal", r.NameOnHost()}
}
