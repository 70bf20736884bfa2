package service

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"github.com/berth-ci/berth/internal/config"
)

// Manager is the `berth run` that a service starts.
type Manager struct {
	Program string
	// Config is config.toml in InitUser's home if it is empty, or else the caller's default config.
	Config string
	// WorkingDirectory is the current folder if it is empty.
	WorkingDirectory string
	// User is the account of shell jobs, under a manager that runs as root.
	User string
	// InitUser is the account of the manager itself, and so of its shell jobs too.
	InitUser string
}

// resolve fills in the defaults, and refuses what would make the service exit at each start.
func (m Manager) resolve() (Manager, error) {
	isRoot := os.Getuid() == 0
	account := m.User + m.InitUser
	switch {
	case m.User != "" && m.InitUser != "":
		return m, errors.New("give --user or --init-user, not both")
	case isRoot && account == "":
		return m, errors.New("name the account that shell jobs run as, as in --user gitlab-runner; --user root gives them the whole machine")
	case !isRoot && account != "":
		return m, errors.New("only root can use --user and --init-user")
	}

	defaultConfig := config.DefaultPath()
	if account != "" {
		found, err := user.Lookup(account)
		if err != nil {
			return m, fmt.Errorf("%w; create it with `useradd --system --create-home %s`", err, account)
		}
		if m.InitUser != "" {
			defaultConfig = filepath.Join(found.HomeDir, "config.toml")
		}
	}
	if m.Config == "" {
		m.Config = defaultConfig
	}

	var err error
	if m.Config, err = filepath.Abs(m.Config); err != nil {
		return m, err
	}
	if m.WorkingDirectory, err = filepath.Abs(m.WorkingDirectory); err != nil {
		return m, err
	}
	if _, err := os.Stat(m.WorkingDirectory + "/"); err != nil {
		return m, fmt.Errorf("--working-directory: %w", err)
	}
	return m, nil
}

func (m Manager) arguments() []string {
	arguments := []string{"run"}
	for _, flag := range []struct{ name, value string }{
		{"--config", m.Config},
		{"--user", m.User},
		{"--working-directory", m.WorkingDirectory},
	} {
		if flag.value != "" {
			arguments = append(arguments, flag.name, flag.value)
		}
	}
	return arguments
}

// createConfig makes an empty config unless there is one, so that the service can start before `berth register` has run.
func (m Manager) createConfig() error {
	folder := filepath.Dir(m.Config)
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(filepath.Dir(folder), 0o755); err != nil {
			return err
		}
		if err := errors.Join(os.Mkdir(folder, 0o700), m.giveToInitUser(folder)); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(m.Config, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), m.giveToInitUser(m.Config))
}

func (m Manager) giveToInitUser(path string) error {
	if m.InitUser == "" {
		return nil
	}
	account, err := user.Lookup(m.InitUser)
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	return os.Lchown(path, uid, gid)
}
