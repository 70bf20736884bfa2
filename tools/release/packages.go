package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/goreleaser/nfpm/v2"
	"github.com/goreleaser/nfpm/v2/deb"
	"github.com/goreleaser/nfpm/v2/files"
	"github.com/goreleaser/nfpm/v2/rpm"
)

const packagedManual = "usr/share/doc/berth"

// packageFormats have the dependencies under each family's names. The scripts need useradd, and the unit needs /bin/kill.
var packageFormats = []struct {
	packager nfpm.Packager
	depends  []string
}{
	{deb.Default, []string{"ca-certificates", "git", "passwd", "procps"}},
	{rpm.DefaultRPM, []string{"ca-certificates", "git", "/usr/sbin/useradd", "util-linux"}},
}

func (r *release) writePackages() error {
	for _, target := range r.linuxPlatforms() {
		if err := r.writePackagesFor(target); err != nil {
			return fmt.Errorf("packaging for %s: %w", target, err)
		}
	}
	return nil
}

func (r *release) writePackagesFor(target platform) error {
	installed, err := r.packagedFiles(target)
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "berth-release-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	contents, err := r.stage(installed, folder)
	if err != nil {
		return err
	}

	for _, format := range packageFormats {
		info := r.packageInfo(target, contents, format.depends)
		name := format.packager.ConventionalFileName(info)
		var output bytes.Buffer
		if err := format.packager.Package(info, &output); err != nil {
			return err
		}
		if err := r.write(name, output.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// packagedFiles shares no path with gitlab-runner's package, so both can be installed. The scripts create the config.
func (r *release) packagedFiles(target platform) (tree, error) {
	manual, err := r.manual()
	if err != nil {
		return nil, err
	}
	unit := bytes.ReplaceAll(manual["deploy/berth.service"].content, []byte("/usr/local/bin/"), []byte("/usr/bin/"))
	installed := r.programs.of(target).under("usr/bin")
	installed["usr/lib/systemd/system/berth.service"] = regular(unit)
	maps.Copy(installed, manual.under(packagedManual))
	return installed, nil
}

// stage writes the files into a folder, since nfpm reads them from the disk.
func (r *release) stage(installed tree, folder string) (files.Contents, error) {
	var contents files.Contents
	for i, name := range installed.names() {
		source := filepath.Join(folder, fmt.Sprint(i))
		if err := os.WriteFile(source, installed[name].content, 0o600); err != nil {
			return nil, err
		}
		info := files.ContentFileInfo{Mode: os.FileMode(installed[name].mode), MTime: r.time}
		contents = append(contents, &files.Content{Source: source, Destination: "/" + name, FileInfo: &info})
	}
	// rpm removes only the folders that a package lists.
	whole := installed.withFolders()
	for _, name := range whole.names() {
		if whole[name].kind == tar.TypeDir && strings.HasPrefix(name, packagedManual) {
			info := files.ContentFileInfo{Mode: 0o755, MTime: r.time}
			contents = append(contents, &files.Content{Type: files.TypeDir, Destination: "/" + name, FileInfo: &info})
		}
	}
	return contents, nil
}

func (r *release) packageInfo(target platform, contents files.Contents, depends []string) *nfpm.Info {
	return nfpm.WithDefaults(&nfpm.Info{
		Name:            "berth",
		Version:         r.version,
		Arch:            target.architecture,
		Description:     description,
		Maintainer:      "The Berth project",
		Homepage:        "https://" + module,
		License:         "MIT",
		Section:         "devel",
		MTime:           r.time,
		DisableGlobbing: true,
		Overridables: nfpm.Overridables{
			Contents:   contents,
			Depends:    depends,
			Recommends: []string{"git-lfs"},
			Scripts: nfpm.Scripts{
				PostInstall: r.path("tools/release/scripts/postinstall"),
				PreRemove:   r.path("tools/release/scripts/preremove"),
				PostRemove:  r.path("tools/release/scripts/postremove"),
			},
			RPM: nfpm.RPM{BuildHost: "localhost"},
		},
	})
}
