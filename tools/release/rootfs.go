package main

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"strings"

	"github.com/blakesmith/ar"
	"github.com/klauspost/compress/gzip"
	"github.com/ulikunitz/xz"
)

// busyboxCommands are for git's own scripts, for jobs' hooks, and for a shell in a manager's pod.
var busyboxCommands = strings.Fields(`
	[ ash awk base64 basename cat chgrp chmod chown cmp cp cut date dd df diff dirname du echo egrep env expr false fgrep find free
	getopt grep groups gunzip gzip head hexdump hostname id ip kill killall less ln ls md5sum mkdir mkfifo mktemp more mount mv nc
	netstat nproc nslookup od paste patch pidof ping printf ps pwd readlink realpath rm rmdir sed seq setsid sh sha1sum sha256sum
	sha512sum sleep sort stat strings stty sync tac tail tar tee test time timeout top touch tr true truncate tty uname uniq
	unzip uptime vi watch wc wget which whoami xargs xz yes zcat`)

// The chart and the operator run managers as 65532.
const (
	passwd = "root:x:0:0:root:/root:/bin/sh\nnonroot:x:65532:65532::/tmp:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n"
	group  = "root:x:0:\nnonroot:x:65532:\nnogroup:x:65534:\n"
)

var (
	documentation = regexp.MustCompile(`^usr/share/(doc/[^/]+|info|lintian|locale|man)/`)
	certificate   = regexp.MustCompile(`^usr/share/ca-certificates/.*\.crt$`)
)

// baseFiles returns the image without Berth. The packages are only unpacked, so no emulator is needed for another architecture.
func baseFiles(ctx context.Context, cache packageCache, locked lock, architecture string) (tree, error) {
	root := tree{}
	for _, each := range locked.Packages[architecture] {
		content, err := cache.get(ctx, each, locked.Updated)
		if err != nil {
			return nil, err
		}
		if err := unpackDeb(root, each.Name, content); err != nil {
			return nil, fmt.Errorf("unpacking %s: %w", each.URL, err)
		}
	}
	configureRoot(root)
	return root, nil
}

// configureRoot does what the image needs of the packages' install scripts, and drops their docs but not their licences.
func configureRoot(root tree) {
	maps.DeleteFunc(root, func(name string, _ file) bool {
		return documentation.MatchString(name) && path.Base(name) != "copyright"
	})
	var bundle []byte
	for _, name := range root.names() {
		if certificate.MatchString(name) {
			bundle = fmt.Appendf(bundle, "%s\n", bytes.TrimSpace(root[name].content))
		}
	}
	root["etc/ssl/certs/ca-certificates.crt"] = regular(bundle)
	root["etc/passwd"] = regular([]byte(passwd))
	root["etc/group"] = regular([]byte(group))
	for _, command := range busyboxCommands {
		root["usr/bin/"+command] = symlink("busybox")
	}
}

// unpackDeb adds a package's files to root, and its control file where vulnerability scanners look for it.
func unpackDeb(root tree, name string, deb []byte) error {
	members := map[string]tree{}
	archive := ar.NewReader(bytes.NewReader(deb))
	for {
		member, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		kind, compression, _ := strings.Cut(member.Name, ".tar.")
		var plain io.Reader
		switch compression {
		case "xz":
			plain, err = xz.NewReader(bufio.NewReader(archive))
		case "gz":
			plain, err = gzip.NewReader(archive)
		default:
			continue
		}
		if err != nil {
			return err
		}
		if members[kind], err = readTar(plain); err != nil {
			return err
		}
	}
	if members["control"] == nil || members["data"] == nil {
		return errors.New("it lacks a control.tar or data.tar in xz or gzip")
	}
	maps.Copy(root, members["data"])
	root["var/lib/dpkg/status.d/"+name] = members["control"]["control"]
	return nil
}

func readTar(plain io.Reader) (tree, error) {
	files := tree{}
	archive := tar.NewReader(plain)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			delete(files, ".")
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return nil, err
		}
		each := file{kind: header.Typeflag, mode: header.Mode, content: content, target: header.Linkname}
		if header.Typeflag == tar.TypeLink {
			each = files[path.Clean(header.Linkname)] // a copy, since a tree is written in another order
		}
		files[path.Clean(header.Name)] = each
	}
}
