// Package vm runs jobs on a pool of machines. It is the docker-autoscaler, docker+machine and instance executors.
//
// Package pool decides which machines to create and delete, and the host agent on each machine decides who has its slots.
// This package does the I/O between them. Each machine is a remote.Host, which starts its jobs, waits for them and cleans up.
// A job passes through these files:
//
//	reserve.go    holds room for the job request: a slot, or the right to create a machine
//	assign.go     gives the accepted job a slot, and waits for one if it has to (queue.go)
//	docker.go     runs it in the machine's Docker daemon, or
//	instance.go   on the machine itself
//	adopt.go      takes it over if its manager has gone
//
// Three kinds of goroutine keep the pool: one lists the machines (list.go), one creates and deletes them (scale.go, delete.go),
// and one for each machine stays connected to its host agent (connect.go).
//
// # Locks
//
// Executor.mu guards the executor, its fleet and all of its machines. Methods that end in Locked need it.
// It is never held during a call to a provider or a machine. Pools.mu is never held together with it.
package vm
