package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
)

// tree is files by their relative paths. It has no owners, times or order, so equal trees give equal archives.
type tree map[string]file

type file struct {
	kind    byte // one of tar's
	mode    int64
	content []byte
	target  string // of a symbolic link
}

func regular(content []byte) file    { return file{kind: tar.TypeReg, mode: 0o644, content: content} }
func executable(content []byte) file { return file{kind: tar.TypeReg, mode: 0o755, content: content} }
func symlink(target string) file     { return file{kind: tar.TypeSymlink, mode: 0o777, target: target} }
func directory() file                { return file{kind: tar.TypeDir, mode: 0o755} }

// readTree reads those files and folders of root. It follows links, and leaves out hidden files.
func readTree(root string, names ...string) (tree, error) {
	files := tree{}
	for _, name := range names {
		if err := files.read(root, name); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (t tree) read(root, name string) error {
	location := filepath.Join(root, name)
	info, err := os.Stat(location)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		content, err := os.ReadFile(location)
		t[name] = regular(content)
		if info.Mode()&0o100 != 0 {
			t[name] = executable(content)
		}
		return err
	}
	entries, err := os.ReadDir(location)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			err = errors.Join(err, t.read(root, path.Join(name, entry.Name())))
		}
	}
	return err
}

func (t tree) names() []string { return slices.Sorted(maps.Keys(t)) }

// under returns the same files in a folder.
func (t tree) under(folder string) tree {
	moved := tree{}
	for name, each := range t {
		moved[path.Join(folder, name)] = each
	}
	return moved
}

// withFolders returns the files with an entry for each folder above them.
func (t tree) withFolders() tree {
	whole := maps.Clone(t)
	for name := range t {
		for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
			if _, ok := whole[folder]; !ok {
				whole[folder] = directory()
			}
		}
	}
	return whole
}

func (t tree) tar(modified time.Time) ([]byte, error) {
	var output bytes.Buffer
	archive := tar.NewWriter(&output)
	for _, name := range t.names() {
		each := t[name]
		header := tar.Header{Name: name, Typeflag: each.kind, Mode: each.mode, Size: int64(len(each.content)), Linkname: each.target, ModTime: modified}
		if each.kind == tar.TypeDir {
			header.Name += "/"
		}
		if err := archive.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(each.content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return output.Bytes(), err
}

func (t tree) tarGzip(modified time.Time) ([]byte, error) {
	archive, err := t.tar(modified)
	if err != nil {
		return nil, err
	}
	return compress(archive)
}

func compress(content []byte) ([]byte, error) {
	var output bytes.Buffer
	writer := gzip.NewWriter(&output)
	_, err := writer.Write(content)
	err = errors.Join(err, writer.Close())
	return output.Bytes(), err
}
