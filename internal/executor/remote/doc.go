// Package remote runs jobs on one other machine, through its host agent. The ssh executor has one [Host], and a pool has many.
//
//	host.go       the connection to the host agent, and the state that it last reported
//	placement.go  starts a job, waits for it across lost connections, places it again if it never started, and cleans up
//	adopt.go      takes over the jobs whose manager has gone
//	bare.go       the [Runtime] that runs jobs on the machine itself; install.go copies the agent there
//
// The executor decides when to connect, and which host gets a job.
//
// # Locks
//
// Manager.mu and Host.mu are never held together, nor during a call to a machine or to the executor.
// So an executor may call their methods while it holds a lock of its own.
package remote
