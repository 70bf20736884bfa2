package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"runtime"
)

// processConfig is what a container of the image runs by default.
type processConfig struct {
	Env        []string
	User       string
	Entrypoint []string
	Cmd        []string
}

type imageConfig struct {
	Architecture string        `json:"architecture"`
	OS           string        `json:"os"`
	Process      processConfig `json:"config"`
	RootFS       rootFS        `json:"rootfs"`
}

type rootFS struct {
	Type    string   `json:"type"`
	DiffIDs []string `json:"diff_ids"`
}

type manifest struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// imageArchive returns the image in the format of `docker save`.
func imageArchive(name string, process processConfig, files *layer) ([]byte, error) {
	layerTar, err := pack(files.entries)
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(imageConfig{
		Architecture: runtime.GOARCH,
		OS:           "linux",
		Process:      process,
		RootFS:       rootFS{Type: "layers", DiffIDs: []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layerTar))}},
	})
	if err != nil {
		return nil, err
	}
	manifests, err := json.Marshal([]manifest{{Config: "config.json", RepoTags: []string{name}, Layers: []string{"layer.tar"}}})
	if err != nil {
		return nil, err
	}
	return pack([]entry{
		file("layer.tar", 0o644, layerTar),
		file("config.json", 0o644, config),
		file("manifest.json", 0o644, manifests),
	})
}

// entry is one member of a tar archive.
type entry struct {
	header tar.Header
	data   []byte
}

func file(name string, mode int64, data []byte) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: int64(len(data))}, data}
}

func folder(name string, mode int64) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode}}
}

func symlink(name, target string) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Mode: 0o777, Linkname: target}}
}

func pack(entries []entry) ([]byte, error) {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	for _, e := range entries {
		if err := writer.WriteHeader(&e.header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(e.data); err != nil {
			return nil, err
		}
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	return buffer.Bytes(), nil
}
