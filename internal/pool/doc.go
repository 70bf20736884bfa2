// Package pool decides which machines to create and delete. Nothing here does I/O: the packages below it call the clouds.
//
// The caller tells a [Fleet] what the [Provider] lists and what each machine reports, asks it for a [Decision],
// and tells it what it has begun to do about that. A machine passes through these phases:
//
//	Booting ─▶ Ready ◀─▶ Unreachable
//	   │         │            │
//	   └─────────┴────────────┴─▶ Deleting, or Foreign
package pool
