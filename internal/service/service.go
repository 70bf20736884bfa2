// Package service installs and controls a manager as a service of the machine's init system.
package service

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"runtime"

	initsystem "github.com/kardianos/service"
)

// DefaultName differs from gitlab-runner's, so that no command touches that service by accident.
const DefaultName = "berth"

// validName is what every init system accepts, as a file's name too.
var validName = regexp.MustCompile(`^\w[\w.-]{0,99}$`)

// Service names one service, which need not be installed yet.
type Service struct {
	Name string
	// PerUser means a service of the caller's own systemd or launchd, and not of the machine's.
	PerUser bool
}

// Install writes the service's file and has it start at boot. It does not start it now.
// The config is created, empty, if there is none.
func (s Service) Install(manager Manager) error {
	if err := s.check(); err != nil {
		return err
	}
	manager, err := manager.resolve()
	if err != nil {
		return err
	}
	control, err := s.open(manager)
	if err != nil {
		return err
	}
	if err := manager.createConfig(); err != nil {
		return err
	}
	if err := control.Install(); err != nil {
		return fmt.Errorf("installing the service %s: %w; to replace one, run `berth uninstall` first", s.Name, err)
	}
	return nil
}

// Uninstall stops the service and removes its file. Running jobs, the config and the state folder stay.
func (s Service) Uninstall() error {
	return s.control("uninstalling", func(control initsystem.Service) error {
		_ = control.Stop() // some init systems fail to stop what does not run
		err := control.Uninstall()
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the unit is a package's, and is now stopped and disabled
		}
		return err
	})
}

// Start starts the service.
func (s Service) Start() error { return s.control("starting", initsystem.Service.Start) }

// Stop stops the manager, and leaves its jobs running.
func (s Service) Stop() error { return s.control("stopping", initsystem.Service.Stop) }

// Restart replaces the manager with one that adopts its jobs.
func (s Service) Restart() error { return s.control("restarting", initsystem.Service.Restart) }

func (s Service) control(doing string, action func(initsystem.Service) error) error {
	if err := s.check(); err != nil {
		return err
	}
	control, err := s.open(Manager{})
	if err != nil {
		return err
	}
	err = action(control)
	if err == nil {
		return nil
	}
	// The library drops what the init system printed, so name the usual cause.
	if _, statusErr := control.Status(); errors.Is(statusErr, initsystem.ErrNotInstalled) {
		return fmt.Errorf("there is no service %s: create it with `berth install`, or name another with --service", s.Name)
	}
	return fmt.Errorf("%s the service %s with %s: %w", doing, s.Name, control.Platform(), err)
}

func (s Service) check() error {
	if !validName.MatchString(s.Name) {
		return fmt.Errorf("--service must be up to 100 letters, digits, dots, dashes and underscores, not %q", s.Name)
	}
	if !s.isPerUser() && os.Getuid() != 0 {
		return errors.New("only root can manage the machine's services: use sudo, or --user-service for one of your own")
	}
	return nil
}

// isPerUser follows gitlab-runner, which needs no flag for that on macOS.
func (s Service) isPerUser() bool {
	return s.PerUser || runtime.GOOS == "darwin" && os.Getuid() != 0
}

func (s Service) open(manager Manager) (initsystem.Service, error) {
	return initsystem.New(nil, &initsystem.Config{
		Name:        s.Name,
		DisplayName: s.Name,
		Description: "Berth",
		Executable:  manager.Program,
		Arguments:   manager.arguments(),
		UserName:    manager.InitUser,
		Option: initsystem.KeyValue{
			"UserService":   s.isPerUser(),
			"SystemdScript": s.unit(manager),
			"KeepAlive":     true,
			"RunAtLoad":     true,
		},
	})
}
