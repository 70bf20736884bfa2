package vm

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/sshlink/sshtest"
)

// providerProgram returns a program for the command provider that prints that listing.
func providerProgram(t *testing.T, listing string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "provider")
	must(t, os.WriteFile(path, []byte("#!/bin/sh\necho '"+listing+"'\n"), 0o700))
	return path
}

func TestInspectDescribesTheGroupOrNamesTheSettingThatIsWrong(t *testing.T) {
	notAKey := providerProgram(t, "")
	for want, change := range map[string]func(*config.Autoscaler){
		"the provider lists 1 machines": func(*config.Autoscaler) {},
		"listing the machines":          func(a *config.Autoscaler) { a.PluginConfig.Program = providerProgram(t, "denied") },
		"plugin_config.program":         func(a *config.Autoscaler) { a.PluginConfig.Program += ".absent" },
		`no plugin named "other"`:       func(a *config.Autoscaler) { a.Plugin = "other" },
		"key_path: open":                func(a *config.Autoscaler) { a.Connector.KeyPath = notAKey + ".absent" },
		"key_path: ssh: no key found":   func(a *config.Autoscaler) { a.Connector.KeyPath = notAKey },
		"connector_config.host_key":     func(a *config.Autoscaler) { a.Connector.HostKey = "not a key" },
	} {
		runner := parseRunner(t)
		runner.Autoscaler.PluginConfig.Program = providerProgram(t, `[{"id": "a", "state": "creating"}]`)
		change(&runner.Autoscaler)
		summary, _, err := Inspect(t.Context(), executor.Settings{Runner: runner, Log: slog.New(slog.DiscardHandler)})
		if !strings.Contains(fmt.Sprint(summary, err), want) {
			t.Errorf("got %q, %v; want %q", summary, err, want)
		}
	}
}

// keyRecorder is a provider that notes the keys that it is to deliver.
type keyRecorder struct {
	pool.Provider
	deliveries []string
}

func (r *keyRecorder) DeliverKey(_ context.Context, id, user, authorizedKey string) error {
	r.deliveries = append(r.deliveries, id+" "+user+" "+authorizedKey)
	return nil
}

func authorizedKey(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// logIn runs a command on an instance, with those settings.
func logIn(t *testing.T, settings config.Connector, provider pool.Provider, instance pool.Instance) error {
	t.Helper()
	connector, err := newConnector(&config.Autoscaler{Connector: settings}, provider)
	must(t, err)
	link := connector.newLink(&machine{e: &Executor{}, status: &pool.Machine{Instance: instance}})
	defer link.Disconnect()
	_, err = link.Run(t.Context(), "true", nil)
	return err
}

func TestTheConnectorPicksTheAddressAndTheHostKey(t *testing.T) {
	server := sshtest.Start(t, sshtest.Options{})
	wrong := sshtest.Start(t, sshtest.Options{})
	host, portText, _ := net.SplitHostPort(server.Address)
	port, _ := strconv.Atoi(portText)
	for name, c := range map[string]struct {
		settings config.Connector
		instance pool.Instance
		want     string
	}{
		"the internal address comes first": {instance: pool.Instance{Address: server.Address, ExternalAddress: wrong.Address}},
		"the external one will do":         {instance: pool.Instance{ExternalAddress: server.Address}},
		"use_external_addr prefers it": {
			settings: config.Connector{UseExternalAddr: true},
			instance: pool.Instance{Address: wrong.Address, ExternalAddress: server.Address},
		},
		"protocol_port completes an address": {settings: config.Connector{Port: port}, instance: pool.Instance{Address: host}},
		"an address is needed":               {want: "its provider gives no address for it"},
		"the config's host key is checked": {
			settings: config.Connector{HostKey: authorizedKey(wrong.HostKey)},
			instance: pool.Instance{Address: server.Address},
			want:     "its host key is",
		},
		"the provider's host key is checked": {
			instance: pool.Instance{Address: server.Address, HostKey: authorizedKey(wrong.HostKey)},
			want:     "its host key is",
		},
		"the provider's host key must be one": {instance: pool.Instance{Address: server.Address, HostKey: "not a key"}, want: "its host_key"},
	} {
		t.Run(name, func(t *testing.T) {
			c.settings.Password = server.Password
			err := logIn(t, c.settings, nil, c.instance)
			if c.want == "" {
				must(t, err)
			} else {
				expectError(t, err, c.want)
			}
		})
	}
}

func TestTheCloudIsGivenTheKeyUnlessCredentialsAreStatic(t *testing.T) {
	server := sshtest.Start(t, sshtest.Options{})
	cloud := &keyRecorder{}
	for _, static := range []bool{false, true} {
		settings := config.Connector{Username: "ci", KeyPath: server.ClientKeyPath, UseStaticCredentials: static}
		must(t, logIn(t, settings, cloud, pool.Instance{ID: "m1", Address: server.Address}))
	}
	if want := "m1 ci " + authorizedKey(server.ClientKey.PublicKey()); len(cloud.deliveries) != 1 || cloud.deliveries[0] != want {
		t.Errorf("got %q, want only %q", cloud.deliveries, want)
	}
}

func TestAMachinesDockerDaemonIsReachedThroughSSH(t *testing.T) {
	socket := t.TempDir() + "/daemon.sock"
	oldDaemon := func(conn io.ReadWriter) {
		if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nApi-Version: 1.40\r\n\r\n", `{"Version": "19.03.15", "ApiVersion": "1.40", "Os": "linux"}`)
		}
	}
	machine := newSSHMachine(t, sshtest.Options{Sockets: map[string]func(io.ReadWriter){socket: oldDaemon}})
	machine.Install(t, "docker", "exit 1")
	machine.runner.Executor = config.ExecutorAutoscaler
	machine.runner.Docker.Host = "unix://" + socket
	machine.runner.Autoscaler.PluginConfig.Program = providerProgram(t, "[]")
	_, backend, err := openProviderAndBackend(t.Context(), executor.Settings{Runner: machine.runner, Owner: "runner"})
	must(t, err)
	machine.startManager(backend, "it is release 19.03.15, and Berth needs 20.10 or later").expectNoRoom()
}
