package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/berth-ci/berth/internal/service"
)

// newServiceCommands returns gitlab-runner's commands for a service, but for `status`, which here asks a manager.
func newServiceCommands(g *globals) []*cobra.Command {
	return []*cobra.Command{
		newInstallCommand(g),
		newServiceCommand(g, "uninstall", "Stop the service and remove it", "Uninstalled the service", service.Service.Uninstall),
		newServiceCommand(g, "start", "Start the service", "Started the service", service.Service.Start),
		newServiceCommand(g, "stop", "Stop the service, and leave its jobs running", "Stopped the service", service.Service.Stop),
		newServiceCommand(g, "restart", "Restart the service, and leave its jobs running", "Restarted the service", service.Service.Restart),
	}
}

func newServiceCommand(g *globals, name, short, done string, action func(service.Service) error) *cobra.Command {
	var target service.Service
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) error {
			if err := action(target); err != nil {
				return err
			}
			g.logger(nil).Info(done, "service", target.Name)
			return nil
		},
	}
	cmd.Flags().StringVarP(&target.Name, "service", "n", service.DefaultName, "the service's `name`")
	cmd.Flags().BoolVar(&target.PerUser, "user-service", false, "a service of your own systemd, and not of the machine's")
	return cmd
}

func newInstallCommand(g *globals) *cobra.Command {
	var manager service.Manager
	install := func(target service.Service) (err error) {
		if manager.Program, err = os.Executable(); err != nil {
			return err
		}
		return target.Install(manager)
	}
	cmd := newServiceCommand(g, "install", "Install a manager as a service", "Installed the service; `berth start` starts it", install)
	cmd.Long = `Install writes a service that runs this program's "berth run", and has it start at boot.
It creates the config if there is none. A gitlab-runner service is left alone.`
	cmd.Example = `  sudo berth install --user gitlab-runner --working-directory /home/gitlab-runner
  sudo berth start`
	set := cmd.Flags()
	set.StringVarP(&manager.Config, "config", "c", "", "the config `file` (default: that of \"berth run\", or config.toml in the home of --init-user)")
	set.StringVarP(&manager.WorkingDirectory, "working-directory", "d", "", "the `folder` that holds builds and cache (default: the current one)")
	set.StringVarP(&manager.User, "user", "u", "", "the `account` that shell jobs run as, under a manager that runs as root")
	set.StringVarP(&manager.InitUser, "init-user", "i", "", "the `account` that the manager itself runs as")
	fromVariable(set, "config", "CONFIG_FILE")
	// Scripts for gitlab-runner pass it. Logs go to standard error either way.
	set.Bool("syslog", false, "")
	_ = set.MarkHidden("syslog") // fails only for an unknown flag
	return cmd
}
