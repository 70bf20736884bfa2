package check

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"strings"
	"text/tabwriter"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor"
	"github.com/berth-ci/berth/internal/executor/remote"
	"github.com/berth-ci/berth/internal/executor/ssh"
)

const sshTable = "runners.ssh"

func (e entry) adviseOnSSH() {
	s := &e.runner.SSH
	if s.DisableStrictHostKeyChecking {
		e.warn(&s.DisableStrictHostKeyChecking, CodeUncheckedHostKey,
			"whatever answers at the host's address gets the password and every job's secrets; remove this, and list the host's key in known_hosts_file")
	}
	hasLogin := e.IsSet(&s.IdentityFile) || e.IsSet(&s.Password)
	if !hasLogin && !e.Template && e.runner.CanRun() {
		e.warn(&s.IdentityFile, config.CodeMissing, "with no identity_file and no password, the login fails: neither the keys in ~/.ssh nor an ssh-agent is used")
	}
}

func (e entry) checkHost(ctx context.Context) string {
	if !e.IsUsable(&e.runner.SSH) {
		e.skip(sshTable, "the host", tableNotUsable)
		return ""
	}
	line, warnings, err := ssh.Inspect(ctx, e.runner, executor.FindAgent)
	if err != nil {
		e.AddAt(e.runner, sshTable, config.SeverityError, CodeSSH, e.withCellPrefix("the runner would take no jobs: "+err.Error()))
	}
	if len(warnings) > 0 {
		e.AddAt(e.runner, sshTable, config.SeverityWarning, CodeSSH, e.withCellPrefix(strings.Join(warnings, "; ")))
	}
	return line
}

// explainHost says how the manager would log in to the host, and where a job would work there.
func (e entry) explainHost(out io.Writer) error {
	s := e.runner.SSH
	var proofs []string
	if s.IdentityFile != "" {
		proofs = append(proofs, "the key in "+s.IdentityFile)
	}
	if s.Password != "" {
		proofs = append(proofs, "a password")
	}
	hostKey := "must be in " + cmp.Or(s.KnownHostsFile, "the manager's ~/.ssh/known_hosts")
	if s.DisableStrictHostKeyChecking {
		hostKey = "is not checked"
	}
	folders := remote.Folders(e.runner, "$HOME")
	cache := folders.CacheDir
	if e.runner.Cache.HasBucket() {
		cache = "the bucket " + e.runner.Cache.BucketName()
	}

	plain := func(text string) string { return oneLine(e.Redactor().Replace(text)) }
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Jobs of %s run as %s\n\n", plain(cmp.Or(e.runner.Title(), "the entry")), plain(s.String()))
	for _, row := range [][2]string{
		{"Login", cmp.Or(strings.Join(proofs, ", or else "), "an empty password")},
		{"Host key", hostKey},
		{"Checkouts", path.Join(folders.BuildsDir, "<short token>/<concurrent id>/<project>")},
		{"Caches", cache},
		{"Agent", "$HOME/.berth"},
	} {
		fmt.Fprintf(table, "%s\t%s\n", row[0], plain(row[1]))
	}
	return table.Flush()
}
