// Package manager is the manager: it reserves room, requests a job from GitLab, places the job in an executor, and cleans up after it.
//
// A [Manager] has one runner for each [[runners]] entry of its config, and a runner has one cell for each executor that it opens.
// A job passes through these files:
//
//   - poll.go keeps a runner's job requests going, and pacer.go decides when each is sent.
//   - permit.go backs each request with a slot and a reservation in a cell, which limiter.go counts. It accepts the job that arrives.
//   - reservation.go chooses the cell, and reserves room in its executor.
//   - job.go has a job's states, and the one loop that takes a new or an adopted job through them.
//   - launch.go plans and places the job, and waits for its end. plan.go builds the plan, and preamble.go writes the log's first lines.
//   - journal.go stores a job that has to wait, and delay.go says what for. recover.go goes on with a job from another manager's journal,
//     once findjob.go has asked every cell for it.
//   - watchdog.go stops a job that is canceled or out of time.
//   - failover.go retries a job whose code has not run, in the same cell or in another.
//   - finish.go reports what the job's agent could not, and removes the job from its executor.
//
// reload.go replaces runners and cells when the config changes, and shutdown.go has the phases in which they stop.
// handover.go leaves the jobs that are not placed by then. takeover.go lets go of all jobs after a suspension or the loss of a Lease.
//
// # Lock order
//
// A goroutine takes locks in this order, and may skip any:
//
//  1. Manager.mu
//  2. revision.mu of a runner, and then that of its predecessor
//  3. runner.mu
//  4. revision.mu of a cell, and then that of its predecessor; or managedJob.mu
//  5. limiter.mu
//  6. overdueRequests.mu, or whatever lock an executor's Reservation.Scarce takes
//  7. the lock of a pacer, troubleLog, taskGroup, jobStatusStore, idAllocator or suspendDetector, or of a broadcast.Signal
//
// Only managedJob.mu and fallbackJournal.mu are held across a network call.
// A method whose name ends in Locked needs its own type's lock if that has one, and otherwise limiter.mu.
package manager
