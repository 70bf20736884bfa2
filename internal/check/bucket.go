package check

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/berth-ci/berth/internal/bucket"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const bucketTimeout = 30 * time.Second

// checkBucket stores and fetches a test object. It returns a line on success.
func (e entry) checkBucket(ctx context.Context) string {
	cache := &e.runner.Cache
	table := "runners.cache." + cache.Type
	switch s3 := &cache.S3; {
	case !cache.HasBucket():
		return ""
	case !e.IsUsable(cache) || cache.BucketName() == "":
		e.skip(table, "the bucket", "not all of its settings are known and valid")
		return ""
	case e.Template && cache.Type == config.CacheS3 && s3.AuthenticationType != "iam" && (s3.AccessKey == "" || s3.SecretKey == ""):
		e.skip(table, "the bucket", "the template leaves its keys to registration")
		return ""
	}
	if err := e.tryBucket(ctx, table); err != nil {
		e.AddAt(e.runner, table, config.SeverityError, CodeBucket,
			e.withCellPrefix(fmt.Sprintf("jobs would run without their caches: %v; check the address, the bucket's name, and that the keys may put and get objects", err)))
		return ""
	}
	return fmt.Sprintf("the bucket %s stores and returns an object by signed URLs", cache.BucketName())
}

// tryBucket uploads and downloads an object by signed URLs, as a job does, and then deletes it.
func (e entry) tryBucket(ctx context.Context, table string) error {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	// Jobs trust the runner's authorities for the bucket too. If they cannot be read, checkGitLab has said so.
	endpoint, _ := e.runner.Endpoint()
	store, err := bucket.Open(e.runner.Cache, endpoint)
	if err != nil {
		return err
	}
	name := path.Join("/", e.runner.Cache.Path, "berth-check-"+strings.ToLower(rand.Text()))[1:]
	cache := job.Cache{Save: &job.CacheObject{Name: name}, Restore: []job.CacheObject{{Name: name}}}
	if _, err := store.Sign(ctx, []job.Cache{cache}, time.Now().Add(2*bucketTimeout)); err != nil {
		return err
	}
	transport, err := gitlab.Endpoint{CA: endpoint.CA, Proxy: endpoint.Proxy}.Transport()
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport}

	put, errPut := cache.Save.Request(ctx, http.MethodPut)
	get, errGet := cache.Restore[0].Request(ctx, http.MethodGet)
	if err := errors.Join(errPut, errGet); err != nil {
		return err
	}
	if err := gitlab.Send(client, put, int64(len(name)), func() io.Reader { return strings.NewReader(name) }); err != nil {
		return err
	}
	var returned strings.Builder
	err = gitlab.Receive(client, get, &returned)
	if err == nil && returned.String() != name {
		err = errors.New("the server returned something other than what was stored")
	}
	if err := store.Remove(ctx, name); err != nil {
		e.AddAt(e.runner, table, config.SeverityInfo, CodeBucket,
			fmt.Sprintf("the test object %s could not be deleted (%v); jobs need no right to delete, so only remove it by hand", name, err))
	}
	return err
}
