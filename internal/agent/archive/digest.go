package archive

import (
	"context"
	"crypto/sha256"
	"hash"
	"io"
	"os"
)

// A Digest is the SHA-256 of a file's content.
type Digest struct {
	Name string
	Sum  []byte
}

// Digests returns the digest of each regular file that Pack would store for these names.
func Digests(ctx context.Context, root *os.Root, names []string) ([]Digest, error) {
	source := packSource{folder: newCursor(root), copier: newCopier()}
	defer source.folder.close()
	p := &digestPacker{hash: sha256.New()}
	if err := source.packAll(ctx, p, names); err != nil {
		return nil, err
	}
	err := p.close()
	return p.digests, err
}

// digestPacker is a packer that only hashes the files.
type digestPacker struct {
	digests []Digest
	// hash has the content of the file called name, unless that is empty.
	name string
	hash hash.Hash
}

func (p *digestPacker) add(e entry) (io.Writer, error) {
	p.endFile()
	if e.mode.IsRegular() {
		p.name = e.name
	}
	return p.hash, nil
}

func (p *digestPacker) close() error {
	p.endFile()
	return nil
}

func (p *digestPacker) endFile() {
	if p.name != "" {
		p.digests = append(p.digests, Digest{p.name, p.hash.Sum(nil)})
	}
	p.name = ""
	p.hash.Reset()
}
