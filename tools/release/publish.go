package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/distribution/reference"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content/memory"
	layout "oras.land/oras-go/v2/content/oci"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/retry"
)

// The media types by which Helm knows a chart in a registry.
const (
	chartConfigType  = "application/vnd.cncf.helm.config.v1+json"
	chartContentType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
)

// parseRepository reads a name as Docker does, so one with no host is on Docker Hub.
func parseRepository(name string) (*remote.Repository, error) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil || !reference.IsNameOnly(named) {
		return nil, fmt.Errorf("%q is not a repository like %s, in lower case and with no scheme or tag", name, exampleImage)
	}
	return remote.NewRepository(named.Name())
}

// publish pushes the image, and the chart if it has a repository. Both get the release's number as their tag.
func (r *release) publish(ctx context.Context, chartRepository string, plainHTTP bool) error {
	type upload struct {
		source oras.ReadOnlyTarget
		target *remote.Repository
	}
	image, err := layout.NewFromTar(ctx, filepath.Join(r.folder, r.imageFile()))
	if err != nil {
		return fmt.Errorf("%w; run `make release` first", err)
	}
	target, err := parseRepository(r.image)
	if err != nil {
		return err
	}
	uploads := []upload{{image, target}}
	if chartRepository != "" {
		chart, err := r.chartArtifact(ctx)
		if err != nil {
			return err
		}
		if target, err = parseRepository(chartRepository); err != nil {
			return err
		}
		if target.Reference == uploads[0].target.Reference {
			return fmt.Errorf("the chart would replace the image at %s; give it a repository of its own", target.Reference)
		}
		uploads = append(uploads, upload{chart, target})
	}

	logins, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return err
	}
	client := &auth.Client{Client: retry.DefaultClient, Cache: auth.NewCache(), Credential: credentials.Credential(logins)}
	for _, each := range uploads {
		each.target.Client = client
		each.target.PlainHTTP = plainHTTP
		pushed, err := oras.Copy(ctx, each.source, r.version, each.target, r.version, oras.DefaultCopyOptions)
		if err != nil {
			return fmt.Errorf("pushing %s, with the logins in Docker's config.json: %w", each.target.Reference, err)
		}
		log.Printf("Pushed %s:%s@%s", each.target.Reference, r.version, pushed.Digest)
	}
	return nil
}

// chartArtifact returns the packaged chart as `helm push` stores it.
func (r *release) chartArtifact(ctx context.Context) (oras.ReadOnlyTarget, error) {
	archive, err := os.ReadFile(filepath.Join(r.folder, r.chartFile()))
	if err != nil {
		return nil, err
	}
	packaged, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	store := memory.New()
	config, err := oras.PushBytes(ctx, store, chartConfigType, encode(packaged.Metadata))
	if err != nil {
		return nil, err
	}
	chart, err := oras.PushBytes(ctx, store, chartContentType, archive)
	if err != nil {
		return nil, err
	}
	manifest := oci.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: oci.MediaTypeImageManifest,
		Config:    config,
		Layers:    []oci.Descriptor{chart},
	}
	_, err = oras.TagBytes(ctx, store, manifest.MediaType, encode(manifest), r.version)
	return store, err
}
