package sshlink

import (
	"errors"
	"fmt"
	"net"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// KnownHosts returns a Login.CheckHostKey that goes by a known_hosts file. It reads the file for each connection.
func KnownHosts(path string) ssh.HostKeyCallback {
	return func(address string, remote net.Addr, offered ssh.PublicKey) error {
		check, err := knownhosts.New(path)
		if err != nil {
			return fmt.Errorf("reading the known hosts: %w", err)
		}
		err = check(address, remote, offered)
		keyErr, isKeyErr := errors.AsType[*knownhosts.KeyError](err)
		switch {
		case isKeyErr:
			return &unknownKeyError{path: path, offered: offered, known: keyErr.Want}
		case err != nil: // a revoked key, or a certificate that no listed authority vouches for
			return fmt.Errorf("%s refuses its host key: %w", path, err)
		}
		return nil
	}
}

// unknownKeyError is a host key that a known_hosts file does not list for its host.
type unknownKeyError struct {
	path    string
	offered ssh.PublicKey
	// known are the keys that the file does list for the host.
	known []knownhosts.KnownKey
}

func (e *unknownKeyError) Error() string {
	offered := e.offered.Type() + " " + ssh.FingerprintSHA256(e.offered)
	if len(e.known) == 0 {
		return fmt.Sprintf("%s does not list this host; if its key is %s, add that with ssh-keyscan", e.path, offered)
	}
	return fmt.Sprintf("its host key is %s, and %s:%d has another", offered, e.path, e.known[0].Line)
}

// otherAlgorithms returns those of the known keys, if the host has shown none of their types and so may have them too.
func (e *unknownKeyError) otherAlgorithms() (algorithms []string) {
	for _, known := range e.known {
		if known.Key.Type() == e.offered.Type() {
			return nil
		}
		algorithms = append(algorithms, algorithmsOf(known.Key)...)
	}
	return algorithms
}
