// Package quota lets a runner entry ask for a job only when its namespace's ResourceQuotas have room.
// Package capacity has the arithmetic, and this package does the I/O around it.
//
// A Cache follows one namespace's quotas and pods, and the claims that its managers share in one Lease (claims.go).
// A ReservationSizer finds out by dry runs what admission charges for a job's pod. An entry's Gate uses both to give out Reservations.
//
// Package kubernetes gives the order of the locks.
package quota
