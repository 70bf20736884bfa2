// Package kubernetes runs each job as a pod. A job costs three writes: the pod, its Secret, and the pod's deletion.
// All that the manager learns comes from shared watches, and nothing that the job prints passes through the API server.
//
// # One job
//
//  1. Executor.Reserve holds quota before the job is asked for (quota_gate.go).
//  2. Executor.Place builds the pod with package jobpod, and creates it and its Secret (create.go).
//  3. placement.Wait follows the pod in the namespaceCache until it has ended (wait.go), and explains a failure (diagnose.go).
//  4. placement.Remove deletes the pod, which owns the rest (remove.go).
//
// Each manager renews a Lease (lease.go). When that ends, another manager takes it over and joins at step 3 (adopt.go).
//
// # Lock order
//
// A goroutine takes locks only in this order:
//
//  1. One of Clusters.mu, capacityMetrics.mu, quotaCache.startMu, quotaGate.jitterMu and quotaGate.claimMu.
//  2. One of namespaceCache.mu and quotaGate.mu.
//  3. Any other lock, such as quotaCache.mu or podSizer.mu. No further lock is taken under these.
//
// Only quotaCache.startMu and quotaGate.claimMu are held during a request to the API server.
package kubernetes
