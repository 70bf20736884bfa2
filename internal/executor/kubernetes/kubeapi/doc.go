// Package kubeapi is the Kubernetes executor's only way to an API server.
//
// Each request is one of the Calls, from which the Role and the docs are generated. A Dialer makes a Client for an Address,
// and all clients of one cluster share a throttle. A Client never retries: its caller decides, with IsTransient and the like.
// A ListWatcher keeps a cache up to date, and says when that is behind.
package kubeapi
