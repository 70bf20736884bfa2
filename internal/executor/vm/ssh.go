package vm

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/berth-ci/berth/internal/agent/script"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/sshlink"
)

// errNotReady marks a machine whose instance_ready_command has failed.
var errNotReady = errors.New("instance_ready_command failed")

// connector makes the SSH links to an entry's machines, as [runners.autoscaler.connector_config] says.
type connector struct {
	settings *config.Autoscaler
	login    sshlink.Login
	// deliverKey is nil where the machines know the key already.
	deliverKey func(ctx context.Context, id string) error
}

// newConnector reads the keys that the settings name.
func newConnector(settings *config.Autoscaler, provider pool.Provider) (*connector, error) {
	given := settings.Connector
	key, err := loadKey(given.KeyPath)
	if err != nil {
		return nil, fmt.Errorf("connector_config.key_path: %w", err)
	}
	hostKey, err := parseHostKey(given.HostKey)
	if err != nil {
		return nil, fmt.Errorf("connector_config.host_key: %w", err)
	}
	auth := []ssh.AuthMethod{ssh.PublicKeys(key)}
	if given.Password != "" {
		auth = append(auth, ssh.Password(given.Password))
	}

	c := &connector{settings: settings, login: sshlink.Login{User: given.Username, Auth: auth, HostKey: hostKey}}
	if cloud, can := provider.(pool.KeyDeliverer); can && !given.UseStaticCredentials {
		public := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key.PublicKey())))
		c.deliverKey = func(ctx context.Context, id string) error {
			return cloud.DeliverKey(ctx, id, given.Username, public)
		}
	}
	return c, nil
}

// loadKey reads a private key, or makes a new one if the path is empty.
func loadKey(path string) (ssh.Signer, error) {
	if path == "" {
		_, key, err := ed25519.GenerateKey(nil)
		if err != nil {
			return nil, err
		}
		return ssh.NewSignerFromKey(key)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return ssh.ParsePrivateKey(text)
}

// parseHostKey reads a line of authorized_keys. It returns nil for an empty one.
func parseHostKey(text string) (ssh.PublicKey, error) {
	if text == "" {
		return nil, nil
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	return key, err
}

// newLink returns a link that looks up the machine's address anew for each connection.
func (c *connector) newLink(m *machine) *sshlink.Link {
	login := c.login
	login.Resolve = func(ctx context.Context) (string, ssh.PublicKey, error) {
		return c.resolve(ctx, m.instance())
	}
	return sshlink.New(login)
}

// resolve returns a machine's address, and its host key if the provider knows that. It also has the cloud deliver the manager's key.
func (c *connector) resolve(ctx context.Context, instance pool.Instance) (string, ssh.PublicKey, error) {
	address := cmp.Or(instance.Address, instance.ExternalAddress)
	if c.settings.Connector.UseExternalAddr {
		address = cmp.Or(instance.ExternalAddress, instance.Address)
	}
	if address == "" {
		return "", nil, errors.New("its provider gives no address for it")
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(strings.Trim(address, "[]"), strconv.Itoa(c.settings.Connector.Port))
	}
	hostKey, err := parseHostKey(instance.HostKey)
	if err != nil {
		return "", nil, fmt.Errorf("its host_key: %w", err)
	}
	if c.deliverKey != nil {
		if err := c.deliverKey(ctx, instance.ID); err != nil {
			return "", nil, fmt.Errorf("giving it an SSH key: %w", err)
		}
	}
	return address, hostKey, nil
}

// runReadyCommand runs instance_ready_command, unless it has passed on this machine before.
func (c *connector) runReadyCommand(ctx context.Context, link *sshlink.Link) error {
	command := c.settings.InstanceReadyCommand
	if command == "" {
		return nil
	}
	const mark = remote.BerthDir + "/ready"
	_, err := link.Run(ctx, sshlink.OneLine(
		`[ -e `+mark+` ] && exit`,
		`"${SHELL:-sh}" -c `+script.Quote(command)+` || exit`,
		`mkdir -p `+remote.BerthDir+` && touch `+mark,
		`exit 0`,
	), nil)
	if _, failed := errors.AsType[*sshlink.ExitError](err); failed {
		return fmt.Errorf("%w: %w", errNotReady, err)
	}
	return err
}
