// Package hostagent is the host agent: a small server that each manager starts on each machine of a pool,
// and talks to over standard input and output.
//
// The host agents of one machine share a [SlotTable] of its slots, which is a file on the machine itself.
// So any number of managers can share the machine, and a new manager needs no disk.
// For the instance executor, the host agent also starts and watches the jobs.
//
// [Serve] is the machine's side, and [Session] is the manager's.
package hostagent
