package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log"
	"maps"
	"net/textproto"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	debianMirror  = "http://deb.debian.org/"
	debianSuite   = "trixie"
	debianVersion = "13"
	debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
)

var (
	imagePackages = []string{"base-files", "busybox", "ca-certificates", "git", "git-lfs"}
	// omittedPackages serve only install scripts, which do not run, and git's commands in Perl, which no checkout uses.
	omittedPackages = []string{"awk", "debconf", "git-man", "liberror-perl", "openssl", "perl"}
)

// updateLock pins today's packages, with their security updates. apt checks Debian's signatures on their checksums.
func updateLock(ctx context.Context, path string) error {
	updated := lock{Updated: time.Now().UTC().Truncate(time.Second), Packages: map[string][]debianPackage{}}
	for _, architecture := range linuxArchitectures {
		packages, err := resolveWithApt(ctx, architecture)
		if err != nil {
			return err
		}
		log.Printf("%d packages for %s", len(packages), architecture)
		updated.Packages[architecture] = packages
	}
	if old, err := readLock(path); err == nil && maps.EqualFunc(old.Packages, updated.Packages, slices.Equal) {
		log.Print("No package has changed")
		return nil
	}
	return updated.write(path)
}

// resolveWithApt gives apt lists of its own, so it needs no root and changes nothing on this machine.
func resolveWithApt(ctx context.Context, architecture string) ([]debianPackage, error) {
	folder, err := os.MkdirTemp("", "berth-release-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	sources := fmt.Sprintf("deb [%[1]s] %[2]sdebian %[3]s main\ndeb [%[1]s] %[2]sdebian-security %[3]s-security main\n",
		"target=Packages signed-by="+debianKeyring, debianMirror, debianSuite)
	if err := os.WriteFile(filepath.Join(folder, "sources.list"), []byte(sources), 0o644); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(folder, "lists", "partial"), 0o755); err != nil {
		return nil, err
	}
	apt := func(program string, args ...string) ([]byte, error) {
		for _, option := range []string{
			"Dir::Etc::SourceList=" + folder + "/sources.list",
			"Dir::Etc::SourceParts=" + os.DevNull,
			"Dir::State::Lists=" + folder + "/lists",
			"Dir::State::Status=" + os.DevNull,
			"Dir::Cache=" + folder,
			"Dir::Cache::pkgcache=pkgcache.bin",
			"Acquire::GzipIndexes=false",
			"APT::Architecture=" + architecture,
			"APT::Architectures=" + architecture,
			"APT::Update::Error-Mode=any",
		} {
			args = append(args, "-o", option)
		}
		return output(exec.CommandContext(ctx, program, args...))
	}
	if _, err := apt("apt-get", "update"); err != nil {
		return nil, err
	}
	return resolve(imagePackages, func(name string) ([]byte, error) { return apt("apt-cache", "show", "--no-all-versions", name) })
}

// output is cmd.Output, with what the command said in its error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, strings.TrimSpace(stderr.String()))
	}
	return stdout, nil
}

// resolve returns the named packages and all that they depend on, by name. show returns a package's control fields.
func resolve(names []string, show func(name string) ([]byte, error)) ([]debianPackage, error) {
	found := map[string]debianPackage{}
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if _, ok := found[name]; ok || slices.Contains(omittedPackages, name) {
			continue
		}
		control, err := show(name)
		if err != nil {
			return nil, err
		}
		fields, err := textproto.NewReader(bufio.NewReader(bytes.NewReader(control))).ReadMIMEHeader()
		if err != nil {
			return nil, fmt.Errorf("%s is no real package of Debian %s: %w", name, debianSuite, err)
		}
		archive := "debian/"
		if strings.HasPrefix(fields.Get("Filename"), "pool/updates/") {
			archive = "debian-security/"
		}
		found[name] = debianPackage{
			Name:         name,
			Version:      fields.Get("Version"),
			Architecture: fields.Get("Architecture"),
			Source:       cmp.Or(firstName(fields.Get("Source")), name),
			URL:          debianMirror + archive + fields.Get("Filename"),
			SHA256:       fields.Get("SHA256"),
		}
		for dependency := range strings.SplitSeq(fields.Get("Pre-Depends")+","+fields.Get("Depends"), ",") {
			if name := firstName(dependency); name != "" {
				queue = append(queue, name)
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b debianPackage) int { return cmp.Compare(a.Name, b.Name) }), nil
}

// firstName returns the first package of a relation such as "debconf:any (>= 0.5) | debconf-2.0".
func firstName(relation string) string {
	name, _, _ := strings.Cut(strings.TrimSpace(relation), " ")
	name, _, _ = strings.Cut(name, ":")
	return name
}
