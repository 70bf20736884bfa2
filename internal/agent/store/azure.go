package store

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/berth-ci/berth/internal/agent/spool"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// uploadBlocks uploads an archive to Azure as blocks, and then commits their list. The server drops blocks that are never listed.
func (b *Bucket) uploadBlocks(ctx context.Context, object job.CacheObject, content *spool.File) (tag string, err error) {
	object.Header = nil
	put := func(ctx context.Context, query url.Values, content *io.SectionReader) (gitlab.TransferReply, error) {
		request, err := object.Request(ctx, http.MethodPut)
		if err != nil {
			return gitlab.TransferReply{}, err
		}
		request.URL.RawQuery += "&" + query.Encode()
		return b.send(request, content)
	}
	// Two jobs may be saving one cache, and must not list each other's blocks.
	upload := rand.Text()
	blocks, err := sendInParts(ctx, content, func(ctx context.Context, number int, part *io.SectionReader) (string, error) {
		id := blockID(upload, number)
		_, err := put(ctx, url.Values{"comp": {"block"}, "blockid": {id}}, part)
		return "<Latest>" + id + "</Latest>", err
	})
	if err != nil {
		return "", err
	}
	list := `<?xml version="1.0" encoding="utf-8"?><BlockList>` + strings.Join(blocks, "") + "</BlockList>"
	reply, err := put(ctx, url.Values{"comp": {"blocklist"}}, bodyOf(list))
	return reply.Header.Get("ETag"), err
}

// hasOtherBlocks reports whether Azure refused a block because the blob has blocks with ids of another length.
// An earlier release may have left those. An upload in one request drops them.
func hasOtherBlocks(err error) bool {
	refusal, ok := errors.AsType[*gitlab.StatusError](err)
	return ok && refusal.Message == "InvalidBlobOrBlock"
}

// blockID returns a block's id. It has 64 bytes, as in Microsoft's library, which gitlab-runner uses: for a week after
// an interrupted upload, Azure refuses a blob's blocks unless their ids are as long as that upload's.
func blockID(upload string, number int) string {
	var id [64]byte
	copy(id[:], fmt.Sprintf("%06d-%s", number, upload))
	return base64.StdEncoding.EncodeToString(id[:])
}
