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
	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/sshlink"
)

// stateDir is on each machine that is reached by SSH, as a script writes it.
const stateDir = `"$HOME"/.berth`

// errNotReady marks a machine whose instance_ready_command has failed.
var errNotReady = errors.New("instance_ready_command failed")

// connector is the way into an entry's machines.
type connector struct {
	settings *config.Autoscaler
	login    sshlink.Login
	// deliver is nil where the machines know the key already.
	deliver func(ctx context.Context, id string) error
}

func newConnector(settings *config.Autoscaler, provider pool.Provider) (*connector, error) {
	given := settings.Connector
	c := &connector{settings: settings, login: sshlink.Login{User: given.Username}}
	_, made, _ := ed25519.GenerateKey(nil)
	key, err := ssh.NewSignerFromKey(made)
	if given.KeyPath != "" {
		var text []byte
		if text, err = os.ReadFile(given.KeyPath); err == nil {
			key, err = ssh.ParsePrivateKey(text)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("connector_config.key_path: %w", err)
	}
	if c.login.Auth = []ssh.AuthMethod{ssh.PublicKeys(key)}; given.Password != "" {
		c.login.Auth = append(c.login.Auth, ssh.Password(given.Password))
	}
	if given.HostKey != "" {
		if c.login.HostKey, _, _, _, err = ssh.ParseAuthorizedKey([]byte(given.HostKey)); err != nil {
			return nil, fmt.Errorf("connector_config.host_key: %w", err)
		}
	}
	if cloud, can := provider.(pool.KeyDeliverer); can && !given.UseStaticCredentials {
		public := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key.PublicKey())))
		c.deliver = func(ctx context.Context, id string) error { return cloud.DeliverKey(ctx, id, given.Username, public) }
	}
	return c, nil
}

func (c *connector) link(m *machine) *sshlink.Link {
	login := c.login
	login.Locate = func(ctx context.Context) (address string, hostKey ssh.PublicKey, err error) {
		instance, given := m.instance(), c.settings.Connector
		if address = cmp.Or(instance.Address, instance.ExternalAddress); given.UseExternalAddr {
			address = cmp.Or(instance.ExternalAddress, address)
		}
		if address == "" {
			return "", nil, errors.New("its provider gives no address for it")
		}
		if _, _, err := net.SplitHostPort(address); err != nil {
			address = net.JoinHostPort(strings.Trim(address, "[]"), strconv.Itoa(given.Port))
		}
		if instance.HostKey != "" {
			if hostKey, _, _, _, err = ssh.ParseAuthorizedKey([]byte(instance.HostKey)); err != nil {
				return "", nil, fmt.Errorf("its host_key: %w", err)
			}
		}
		if c.deliver != nil {
			if err := c.deliver(ctx, instance.ID); err != nil {
				return "", nil, fmt.Errorf("giving it an SSH key: %w", err)
			}
		}
		return address, hostKey, nil
	}
	return sshlink.New(login)
}

// makeReady runs instance_ready_command, unless it has passed on this machine before.
func (c *connector) makeReady(ctx context.Context, link *sshlink.Link) error {
	command := c.settings.InstanceReadyCommand
	if command == "" {
		return nil
	}
	const mark = stateDir + "/ready"
	_, err := link.Run(ctx, `[ -e `+mark+` ] && exit; "${SHELL:-sh}" -c `+script.Quote(command)+` || exit; mkdir -p `+stateDir+` && touch `+mark+`; exit 0`, nil)
	if _, failed := errors.AsType[*sshlink.ExitError](err); failed {
		return fmt.Errorf("%w: %w", errNotReady, err)
	}
	return err
}
