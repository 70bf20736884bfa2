package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"path"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

// layer is the files of one layer. The base has the lock's time, so that releases share it until the lock changes.
type layer struct {
	files    tree
	modified time.Time
}

func (r *release) writeImage(ctx context.Context) error {
	if len(r.linuxPlatforms()) == 0 {
		return errors.New("the image needs linux-amd64 or linux-arm64 among the platforms")
	}
	locked, err := readLock(r.path(lockPath))
	if err != nil {
		return err
	}
	cache, err := openPackageCache()
	if err != nil {
		return err
	}
	licence, err := readTree(r.source, "LICENSE")
	if err != nil {
		return err
	}
	archive := imageArchive{release: r, files: tree{}}
	for _, target := range r.linuxPlatforms() {
		log.Print("Assembling the image for ", target)
		base, err := baseFiles(ctx, cache, locked, target.architecture)
		if err != nil {
			return err
		}
		own := r.programs.of(target).under("usr/bin")
		native := "usr/bin/berth-agent-" + target.String()
		own["usr/bin/berth-agent"] = own[native]
		delete(own, native)
		own["usr/share/licenses/berth/LICENSE"] = licence["LICENSE"]
		if err := archive.addImage(target, layer{base, locked.Updated}, layer{own, r.time}); err != nil {
			return err
		}
	}
	whole, err := archive.finish()
	if err != nil {
		return err
	}
	return r.write(r.imageFile(), whole)
}

// imageArchive is an OCI image layout, with the manifest.json that lets an older Docker load it too.
type imageArchive struct {
	release   *release
	files     tree
	manifests []oci.Descriptor
	forDocker []dockerManifest
}

type dockerManifest struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func (a *imageArchive) addImage(target platform, layers ...layer) error {
	r := a.release
	config := oci.Image{
		Created:  &r.time,
		Platform: oci.Platform{OS: target.os, Architecture: target.architecture},
		RootFS:   oci.RootFS{Type: "layers"},
		Config: oci.ImageConfig{
			Entrypoint: []string{"/usr/bin/berth"},
			Cmd:        []string{"run"},
			// The second tells a manager that its own files may not outlive it.
			Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "container=oci"},
			Labels: map[string]string{
				oci.AnnotationTitle:       "berth",
				oci.AnnotationDescription: description,
				oci.AnnotationVersion:     r.version,
				oci.AnnotationRevision:    r.revision,
				oci.AnnotationSource:      "https://" + module,
			},
		},
	}
	manifest := oci.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest}
	forDocker := dockerManifest{RepoTags: []string{r.image + ":" + r.version + "-" + target.architecture}}
	for _, each := range layers {
		plain, err := each.files.withFolders().tar(each.modified)
		if err != nil {
			return err
		}
		compressed, err := compress(plain)
		if err != nil {
			return err
		}
		blob := a.addBlob(oci.MediaTypeImageLayerGzip, compressed)
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, digest.FromBytes(plain))
		manifest.Layers = append(manifest.Layers, blob)
		forDocker.Layers = append(forDocker.Layers, blobPath(blob))
	}
	manifest.Config = a.addBlob(oci.MediaTypeImageConfig, encode(config))
	forDocker.Config = blobPath(manifest.Config)

	descriptor := a.addBlob(oci.MediaTypeImageManifest, encode(manifest))
	descriptor.Platform = &config.Platform
	a.manifests = append(a.manifests, descriptor)
	a.forDocker = append(a.forDocker, forDocker)
	return nil
}

// finish returns the archive, whose one tag is the release's number.
func (a *imageArchive) finish() ([]byte, error) {
	r := a.release
	image := a.addBlob(oci.MediaTypeImageIndex, encode(indexOf(a.manifests...)))
	image.Annotations = map[string]string{
		oci.AnnotationRefName:      r.version,
		"io.containerd.image.name": r.image + ":" + r.version,
	}
	a.files[oci.ImageIndexFile] = regular(encode(indexOf(image)))
	a.files[oci.ImageLayoutFile] = regular(encode(oci.ImageLayout{Version: oci.ImageLayoutVersion}))
	a.files["manifest.json"] = regular(encode(a.forDocker))
	return a.files.withFolders().tar(r.time)
}

func (a *imageArchive) addBlob(mediaType string, blob []byte) oci.Descriptor {
	descriptor := content.NewDescriptorFromBytes(mediaType, blob)
	a.files[blobPath(descriptor)] = regular(blob)
	return descriptor
}

func blobPath(blob oci.Descriptor) string {
	return path.Join(oci.ImageBlobsDir, blob.Digest.Algorithm().String(), blob.Digest.Encoded())
}

func indexOf(manifests ...oci.Descriptor) oci.Index {
	return oci.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageIndex, Manifests: manifests}
}

// encode returns the JSON of a type that always has one.
func encode(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
