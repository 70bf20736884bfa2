package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
)

// layer is an image's file system. The first entry for a path wins.
type layer struct {
	entries []entry
	seen    map[string]bool
}

// newLayer returns a layer with /tmp and two users: root, and ci with id 1000.
func newLayer() *layer {
	l := &layer{seen: map[string]bool{".": true}}
	l.add(folder("tmp", 0o1777))
	l.add(folder("root", 0o755))
	l.add(file("etc/passwd", 0o644, []byte("root:x:0:0::/root:/bin/sh\nci:x:1000:1000::/tmp:/bin/sh\n")))
	l.add(file("etc/group", 0o644, []byte("root:x:0:\nci:x:1000:\n")))
	return l
}

// add adds e and the folders above it.
func (l *layer) add(e entry) {
	e.header.Name = path.Join(".", e.header.Name)
	if l.seen[e.header.Name] {
		return
	}
	l.seen[e.header.Name] = true
	l.add(folder(path.Dir(e.header.Name), 0o755))
	l.entries = append(l.entries, e)
}

// copy adds a host file along with the shared libraries that it loads.
func (l *layer) copy(source, dest string) error {
	data, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	l.add(file(dest, 0o755, data))
	if !isDynamic(data) {
		return nil
	}
	listing, err := exec.Command("ldd", source).Output()
	if err != nil {
		return fmt.Errorf("list the libraries of %s: %w", source, err)
	}
	for _, match := range libraryPath.FindAllStringSubmatch(string(listing), -1) {
		library, err := os.ReadFile(match[1])
		if err != nil {
			return err
		}
		l.add(file(match[1], 0o755, library))
	}
	return nil
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

func isDynamic(data []byte) bool {
	program, err := elf.NewFile(bytes.NewReader(data))
	return err == nil && program.Section(".interp") != nil
}

// addProgram adds one of the system's programs to /bin. It ignores PATH, where a name may be a wrapper script.
func (l *layer) addProgram(name string) error {
	source := "/usr/bin/" + name
	if _, err := os.Stat(source); err != nil {
		source = "/bin/" + name
	}
	if err := l.copy(source, "bin/"+name); err != nil {
		return err
	}
	if name == "git" {
		return l.addGitHelpers()
	}
	return nil
}

// addGitHelpers adds what git needs for HTTP remotes and submodules.
func (l *layer) addGitHelpers() error {
	const git = "/usr/lib/git-core/git"
	l.add(symlink("usr/bin/git", "/bin/git"))
	l.add(symlink(git, "/bin/git"))
	l.add(folder("usr/share/git-core/templates", 0o755))
	for _, helper := range []string{"remote-http", "remote-https", "submodule", "sh-setup", "sh-i18n", "sh-i18n--envsubst"} {
		if err := l.copy(git+"-"+helper, git+"-"+helper); err != nil {
			return err
		}
	}
	return nil
}

func (l *layer) addBusybox() error {
	const busybox = "/bin/busybox"
	if err := l.copy(busybox, busybox); err != nil {
		return err
	}
	applets, err := exec.Command(busybox, "--list").Output()
	if err != nil {
		return fmt.Errorf("list busybox's applets: %w", err)
	}
	for applet := range strings.FieldsSeq(string(applets)) {
		l.add(symlink("bin/"+applet, "busybox"))
	}
	l.add(symlink("usr/bin/env", busybox))
	return nil
}
