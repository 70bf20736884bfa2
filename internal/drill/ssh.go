package drill

import (
	"context"
	"fmt"
	"net"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/ssh"
	"github.com/berth-ci/berth/internal/job"
)

// hostAddresses returns where the simulator listens, and the host at which an SSH host's jobs reach it.
// It logs in first, since a manager would wait for a host that is switched off.
func hostAddresses(ctx context.Context, advertised string, entry config.Runner) (listen, host string, err error) {
	if _, _, err := ssh.Inspect(ctx, &entry, executor.FindAgent); err != nil {
		return "", "", err
	}
	if advertised != "" {
		return listenFor(advertised, localAddresses())
	}
	source, err := sourceAddress(ctx, entry.SSH.Hostname())
	if err != nil {
		return "", "", fmt.Errorf("finding this machine's route to %s: %w. %s", entry.SSH.Hostname(), err, addressAdvice)
	}
	return net.JoinHostPort(source.String(), "0"), source.String(), nil
}

// cleanUpHost removes the drill's folders and its runner's records from the SSH host.
func (s *sandbox) cleanUpHost() error {
	owner := job.NewOwner(s.entry.URL, s.entry.ID)
	return ssh.RemoveRunner(context.Background(), s.entry.SSH, owner, s.entry.BuildsDir, s.entry.CacheDir)
}
