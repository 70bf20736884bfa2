package shell

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// account is who agents run as, and with what environment.
type account struct {
	credential *syscall.Credential // nil for the manager's own
	env        []string
}

func lookUpAccount(name string, secrets []string) (account, error) {
	// A config can take its token from the environment, and a chart puts it there.
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc(secrets, func(secret string) bool { return reveals(entry, secret) })
	})
	if name == "" {
		return account{env: env}, nil
	}
	found, err := user.Lookup(name)
	if err != nil {
		return account{}, fmt.Errorf("the user for jobs: %w", err)
	}
	if found.Uid == strconv.Itoa(os.Geteuid()) {
		return account{env: env}, nil
	}
	if os.Geteuid() != 0 {
		return account{}, fmt.Errorf("only root can run jobs as the user %s", name)
	}
	groups, err := found.GroupIds()
	if err != nil {
		return account{}, fmt.Errorf("the groups of user %s: %w", name, err)
	}
	var ids []uint32
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return account{}, fmt.Errorf("an id of user %s: %w", name, err)
		}
		ids = append(ids, uint32(id))
	}
	env = slices.DeleteFunc(env, func(entry string) bool { return !crossesUsers(entry) })
	return account{
		credential: &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]},
		env:        append(env, "HOME="+found.HomeDir, "USER="+found.Username, "LOGNAME="+found.Username),
	}, nil
}

// reveals reports whether an entry of the environment holds the secret. A short one can be part of a path by chance.
func reveals(entry, secret string) bool {
	const unmistakable = 16
	_, value, _ := strings.Cut(entry, "=")
	return strings.TrimSpace(value) == secret || (len(secret) >= unmistakable && strings.Contains(value, secret))
}

// crossesUsers reports whether another user's jobs get this entry of root's environment. The rest may be root's secrets.
func crossesUsers(entry string) bool {
	key, _, _ := strings.Cut(strings.ToUpper(entry), "=")
	switch key {
	case "PATH", "LANG", "TZ", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR":
		return true
	}
	return strings.HasPrefix(key, "LC_")
}
