package sshlink

import (
	"bytes"
	"fmt"
	"net"

	"golang.org/x/crypto/ssh"
)

// hostKeyPin accepts one host key: the one that it was given, or else the first that it sees.
type hostKeyPin struct{ key ssh.PublicKey }

// check is an ssh.HostKeyCallback.
func (p *hostKeyPin) check(_ string, _ net.Addr, offered ssh.PublicKey) error {
	if p.key == nil {
		p.key = offered
	}
	if !bytes.Equal(offered.Marshal(), p.key.Marshal()) {
		return fmt.Errorf("its host key is %s, not %s", ssh.FingerprintSHA256(offered), ssh.FingerprintSHA256(p.key))
	}
	return nil
}

// algorithms returns those that fit the key, or nil for any. Without them, the server may offer another of its keys.
func (p *hostKeyPin) algorithms() []string {
	if p.key == nil {
		return nil
	}
	return algorithmsOf(p.key)
}

// algorithmsOf returns the host key algorithms by which a server can show that key.
func algorithmsOf(key ssh.PublicKey) []string {
	if key.Type() == ssh.KeyAlgoRSA {
		return []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256}
	}
	return []string{key.Type()}
}
