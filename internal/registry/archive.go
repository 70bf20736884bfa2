package registry

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"time"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/berth-ci/berth/internal/version"
)

const (
	// resolveTimeout bounds the look-up of an image's digest. It is short, since a manager may have no route to a registry
	// that its machines reach.
	resolveTimeout  = 15 * time.Second
	downloadTimeout = 5 * time.Minute
	// maxImage is the most that an image's compressed layers may add up to.
	maxImage    = 2 << 30
	maxManifest = 4 << 20
)

// Archive is an image as `docker load` reads it. Its file has no name, so it goes with the last Archive or with the process.
type Archive struct {
	file     *os.File
	size     int64
	manifest digest.Digest
}

// Reader returns a new reader of the whole archive. Any number of them can be used at once.
func (a *Archive) Reader() *io.SectionReader { return io.NewSectionReader(a.file, 0, a.size) }

// LoadedName returns the name that an image has once its Archive is loaded. Only a pull can give an image a name with a digest.
func LoadedName(image string) string {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return image
	}
	if pinned, is := named.(reference.Digested); is {
		return "berth-base:" + pinned.Digest().Encoded()
	}
	return reference.FamiliarString(named)
}

// IsOnDockerHub reports whether the image's name has no other registry.
func IsOnDockerHub(image string) bool {
	named, err := reference.ParseDockerRef(image)
	return err == nil && reference.Domain(named) == dockerHub
}

// download returns the archive of an image for Linux. If the name still stands for the known archive, which may be nil, it returns that.
func download(ctx context.Context, key imageKey, keychain *Keychain, known *Archive) (*Archive, error) {
	repository, err := openRepository(ctx, key.image, keychain)
	if err != nil {
		return nil, err
	}
	resolveCtx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	// This only asks for the headers, which Docker Hub does not count as a pull.
	root, err := repository.Resolve(resolveCtx, repository.Reference.Reference)
	if err != nil {
		return nil, err
	}
	if known != nil && known.manifest == root.Digest {
		return known, nil
	}
	ctx, cancel = context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	manifest, err := fetchManifest(ctx, repository, root.Digest, key.architecture)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp("", "berth-image")
	if err != nil {
		return nil, err
	}
	archive := &Archive{file: file, manifest: root.Digest}
	err = os.Remove(file.Name())
	if err == nil {
		err = writeArchive(ctx, file, repository, manifest, LoadedName(key.image))
	}
	if err == nil {
		archive.size, err = file.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return archive, nil
}

// fetchManifest returns the manifest for Linux on that architecture. The digest is of an index, or of the manifest itself.
func fetchManifest(ctx context.Context, repository *remote.Repository, root digest.Digest, architecture string) (ocispec.Manifest, error) {
	options := oras.FetchBytesOptions{MaxBytes: maxManifest}
	options.TargetPlatform = &ocispec.Platform{OS: "linux", Architecture: architecture}
	_, text, err := oras.FetchBytes(ctx, repository, root.String(), options)
	if err != nil {
		return ocispec.Manifest{}, err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return ocispec.Manifest{}, fmt.Errorf("its manifest: %w", err)
	}
	return manifest, nil
}

func openRepository(ctx context.Context, image string, keychain *Keychain) (*remote.Repository, error) {
	named, err := reference.ParseDockerRef(image)
	if err != nil {
		return nil, err
	}
	repository, err := remote.NewRepository(named.String())
	if err != nil {
		return nil, err
	}
	client := &auth.Client{Client: http.DefaultClient, Cache: auth.NewCache()}
	client.SetUserAgent("berth/" + version.String())
	// Where a helper fails, the image may yet be public.
	if login, err := keychain.Find(ctx, image); err == nil && login != nil {
		credential := auth.Credential{Username: login.Username, Password: login.Password, RefreshToken: login.IdentityToken}
		client.Credential = auth.StaticCredential(reference.Domain(named), credential)
	}
	repository.Client = client
	repository.PlainHTTP = isLoopback(reference.Domain(named))
	return repository, nil
}

// isLoopback reports whether a registry is on this machine. Docker, too, reaches those without TLS.
func isLoopback(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// archiveEntry is an entry of an archive's manifest.json. Config and Layers name the archive's other files.
type archiveEntry struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// writeArchive fetches an image's config and layers, and writes them as `docker load` reads them. The layers stay compressed.
func writeArchive(ctx context.Context, w io.Writer, from content.Fetcher, manifest ocispec.Manifest, name string) error {
	blobs := append([]ocispec.Descriptor{manifest.Config}, manifest.Layers...)
	var files []string
	remaining := int64(maxImage)
	for _, blob := range blobs {
		if err := blob.Digest.Validate(); err != nil {
			return fmt.Errorf("its manifest: %w", err)
		}
		if blob.Size < 0 || blob.Size > remaining {
			return fmt.Errorf("it is larger than %d GiB", maxImage>>30)
		}
		files = append(files, blob.Digest.Encoded())
		remaining -= blob.Size
	}
	archive := tar.NewWriter(w)
	written := map[string]bool{}
	for i, blob := range blobs {
		if written[files[i]] { // an image can have one layer twice
			continue
		}
		written[files[i]] = true
		if err := writeBlob(ctx, archive, files[i], from, blob); err != nil {
			return fmt.Errorf("its part %s: %w", blob.Digest, err)
		}
	}
	index, _ := json.Marshal([]archiveEntry{{Config: files[0], RepoTags: []string{name}, Layers: files[1:]}})
	if err := archive.WriteHeader(&tar.Header{Name: "manifest.json", Mode: 0o644, Size: int64(len(index))}); err != nil {
		return err
	}
	_, err := archive.Write(index)
	return errors.Join(err, archive.Close())
}

func writeBlob(ctx context.Context, archive *tar.Writer, name string, from content.Fetcher, blob ocispec.Descriptor) error {
	body, err := from.Fetch(ctx, blob)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: blob.Size}); err != nil {
		return err
	}
	checked := content.NewVerifyReader(body, blob)
	if _, err := io.Copy(archive, checked); err != nil {
		return err
	}
	return checked.Verify()
}
