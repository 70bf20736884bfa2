// Package kubernetes runs each job as a pod. A job costs three writes: the pod, its Secret, and the pod's deletion.
// All that the manager learns comes from shared watches, and nothing that the job prints passes through the API server.
//
// # One job
//
//  1. Executor.Reserve holds quota before the job is asked for (package quota).
//  2. Executor.Place builds the pod with package jobpod, and creates it and its Secret (create.go).
//  3. placement.Wait follows the pod until it has ended (wait.go). Package podcache has its state, and explains a failure.
//  4. placement.Remove deletes the pod, which owns the rest (remove.go).
//
// create_retry.go repeats a write that the cluster refuses for now, and placeagain.go replaces a pod that never ran.
//
// Each manager renews a Lease (package adoption). When that ends, another manager takes it over and joins at step 3 (adopt.go).
// The jobs that had no pod yet come with the Lease too, in its journal (package secretjournal). delay.go says why a pod is slow to start.
// Package pausepods keeps nodes ready for jobs, and every request goes through package kubeapi.
//
// # Lock order
//
// A goroutine takes locks only in this order, in this package and those below it:
//
//  1. One of Clusters.mu, quota.Metrics.mu, quota.Cache.startMu, quota.Gate.jitterMu, quota.Gate.claimMu and standaloneJournal.takeoverMu.
//  2. One of podcache.Cache.mu and quota.Gate.mu.
//  3. secretjournal.Journal.mu, and prefetchedJobs.mu before it.
//  4. Any other lock, such as quota.Cache.mu. No further lock is taken under these.
//
// Only quota.Cache.startMu, quota.Gate.claimMu and standaloneJournal.takeoverMu are held during a request to the API server.
package kubernetes
