package main

import (
	"fmt"
	"maps"
)

func (r *release) writeArchives() error {
	common, err := readTree(r.source, "LICENSE")
	if err != nil {
		return err
	}
	if err := common.read(r.path("deploy"), "berth.service"); err != nil {
		return err
	}
	for _, target := range r.platforms {
		files := r.programs.of(target)
		maps.Copy(files, common)
		if err := r.writeArchive(fmt.Sprintf("berth-%s-%s.tar.gz", r.version, target), files); err != nil {
			return err
		}
	}
	return nil
}

// manual returns the docs, with the files of deploy that they link to.
func (r *release) manual() (tree, error) {
	return readTree(r.source, "README.md", "LICENSE", "docs", "deploy")
}

func (r *release) writeManual() error {
	files, err := r.manual()
	if err != nil {
		return err
	}
	name := "berth-" + r.version + "-docs"
	return r.writeArchive(name+".tar.gz", files.under(name))
}

func (r *release) writeArchive(name string, files tree) error {
	archive, err := files.tarGzip(r.time)
	if err != nil {
		return err
	}
	return r.write(name, archive)
}
