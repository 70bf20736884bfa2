package localjob

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// account is the user that agents run as, and their environment.
type account struct {
	credential *syscall.Credential // nil for the manager's own
	env        []string
}

// lookUpAccount returns the account of that name, or for "" the manager's own. Its environment has none of the secrets.
func lookUpAccount(name string, secrets []string) (account, error) {
	// A config can take its token from the environment, and a chart puts it there.
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc(secrets, func(secret string) bool { return containsSecret(entry, secret) })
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
	env = slices.DeleteFunc(env, func(entry string) bool { return !passesToOtherUsers(entry) })
	return account{
		credential: &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]},
		env:        append(env, "HOME="+found.HomeDir, "USER="+found.Username, "LOGNAME="+found.Username),
	}, nil
}

// containsSecret reports whether an entry of the environment holds the secret.
// A short secret counts only as the whole value, since it can be part of a path by chance.
func containsSecret(entry, secret string) bool {
	const minUniqueLength = 16
	_, value, _ := strings.Cut(entry, "=")
	return strings.TrimSpace(value) == secret || (len(secret) >= minUniqueLength && strings.Contains(value, secret))
}

// passesToOtherUsers reports whether another user's jobs get this entry of root's environment. The rest may be root's secrets.
func passesToOtherUsers(entry string) bool {
	key, _, _ := strings.Cut(strings.ToUpper(entry), "=")
	switch key {
	case "PATH", "LANG", "TZ", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR":
		return true
	}
	return strings.HasPrefix(key, "LC_")
}
