// Package podcache keeps the job pods and the managers' Leases of one namespace in memory, by watches.
//
// A Pod is the part of a pod that the manager needs, and its methods say why it has failed or will not start (diagnose.go).
// A manager follows each pod that it is responsible for with a Tracker. The Cache also knows whether it is fresh:
// only then does it prove that something has not happened.
package podcache
