// Package emulator runs what the script beside it installs: the emulators of clouds, and PowerShell.
package emulator

import (
	"bytes"
	"cmp"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const startTimeout = 3 * time.Minute

// Find returns the path of an installed program. Without it the test is skipped, or fails with CI=true.
func Find(t *testing.T, program string) string {
	t.Helper()
	path := filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache")), "berth", program)
	if _, err := os.Stat(path); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("%v; run test/emulator/install", err)
		}
		t.Skipf("SKIPPED: %v; run test/emulator/install", err)
	}
	return path
}

// Start runs a server on a free port of loopback until the test ends. It returns the address once the server listens.
func Start(t *testing.T, command func(host, port string) *exec.Cmd) string {
	t.Helper()
	address := freeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	var output bytes.Buffer
	server := command(host, port)
	server.Dir = t.TempDir()
	server.Env = append(server.Env, "PATH="+os.Getenv("PATH"), "HOME="+server.Dir, "AWS_EC2_METADATA_DISABLED=true")
	server.Stdout, server.Stderr = &output, &output
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = server.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = server.Process.Kill()
		<-exited
		if t.Failed() {
			t.Logf("output of %s:\n%s", server.Path, output.Bytes()[max(output.Len()-4000, 0):])
		}
	})

	deadline := time.After(startTimeout)
	for {
		if connection, err := net.Dial("tcp", address); err == nil {
			connection.Close()
			return address
		}
		select {
		case <-exited:
			t.Fatalf("%s ended before it listened", server.Path)
		case <-deadline:
			t.Fatalf("%s did not listen within %s", server.Path, startTimeout)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}
