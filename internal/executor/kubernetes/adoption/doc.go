// Package adoption decides which manager is responsible for a job's pod.
//
// Each manager renews a ManagerLease, which its pods name in a label. When that is released or expires, a Takeover in one
// of the runner's other managers becomes its holder by one conditional write, and so gets all of its pods to adopt.
package adoption
