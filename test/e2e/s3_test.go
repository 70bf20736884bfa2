//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

const (
	s3Address = nodeIP + ":8333"
	accessKey = "berth-test"
	secretKey = "berth-test-secret-key"
)

var stopS3 = func() {}

// startS3 starts the one SeaweedFS that all tests share. It checks signatures.
var startS3 = sync.OnceValue(func() error {
	dir, err := os.MkdirTemp("", "berth-s3")
	if err != nil {
		return err
	}
	identities := filepath.Join(dir, "s3.json")
	if err := os.WriteFile(identities, fmt.Appendf(nil,
		`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, accessKey, secretKey), 0o600); err != nil {
		return err
	}
	server := exec.Command("weed", "server", "-dir", dir, "-ip", nodeIP, "-s3", "-s3.config", identities,
		"-master.raftHashicorp", "-master.electionTimeout=100ms", "-master.heartbeatInterval=50ms", "-master.volumeSizeLimitMB=64", "-volume.max=200")
	server.Dir = dir
	if err := server.Start(); err != nil {
		return err
	}
	stopS3 = func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		_ = os.RemoveAll(dir)
	}
	return nil
})

type bucket struct {
	*minio.Client
	t    *testing.T
	name string
}

func newBucket(t *testing.T) bucket {
	t.Helper()
	if err := startS3(); err != nil {
		t.Fatal(err)
	}
	client, err := minio.New(s3Address, &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: "us-east-1", MaxRetries: 1})
	if err != nil {
		t.Fatal(err)
	}
	b := bucket{client, t, uniqueName("cache")}
	rig.Eventually(t, "the S3 server to store objects", func() bool {
		_ = client.MakeBucket(t.Context(), b.name, minio.MakeBucketOptions{}) // the upload tells
		_, err := client.PutObject(t.Context(), b.name, "ready", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		return err == nil && client.RemoveObject(t.Context(), b.name, "ready", minio.RemoveObjectOptions{}) == nil
	})
	return b
}

func (b bucket) table(secret string) string {
	return fmt.Sprintf("[runners.cache]\nType = 's3'\nPath = 'ci'\nShared = true\n"+
		"s3 = {ServerAddress = %q, Insecure = true, BucketName = %q, AccessKey = %q, SecretKey = %q}\n", s3Address, b.name, accessKey, secret)
}

func (b bucket) objects() (names []string) {
	b.t.Helper()
	for object := range b.ListObjects(b.t.Context(), b.name, minio.ListObjectsOptions{Recursive: true}) {
		if object.Err != nil {
			b.t.Fatal(object.Err)
		}
		names = append(names, object.Key)
	}
	return names
}

func TestCachesGoToS3BySignedAddresses(t *testing.T) {
	t.Parallel()
	c, store := newCluster(t), newBucket(t)
	c.Start(rig.Config{Tail: store.table(secretKey)})
	cached := func(cache gitlab.Cache, script string) rig.Job {
		cache.Paths = []string{"vendor"}
		return c.Enqueue(gitlabsim.Spec{Cache: []gitlab.Cache{cache}, Script: []string{script}})
	}
	quiet := []string{"WARNING", "X-Amz-Signature"}
	cached(gitlab.Cache{Key: "deps/a b+ü"}, "mkdir vendor; echo first >vendor/file").Expect(rig.Want{Once: []string{"no cache with this key"}, Lacks: quiet})
	cached(gitlab.Cache{Key: "other", FallbackKeys: []string{"deps/a b+ü"}, Policy: "pull"}, "cat vendor/file").Expect(rig.Want{Lines: []string{"first"}, Lacks: quiet})
	if objects := store.objects(); len(objects) != 1 || !strings.HasPrefix(objects[0], "ci/project/") || !strings.HasSuffix(objects[0], "/deps/a b+ü") {
		t.Errorf("the bucket holds %q", objects)
	}

	for secret, want := range map[string]string{secretKey: "stores and returns an object", "a-wrong-secret-key": "would run without their caches"} {
		output, passed := c.berth(rig.Config{Tail: store.table(secret)}, "check", "--live")
		if expectText(t, output, want); passed != (secret == secretKey) || strings.Contains(output, secret) {
			t.Errorf("passed is %t:\n%s", passed, output)
		}
	}
	if objects := store.objects(); len(objects) != 1 {
		t.Errorf("the check left %q", objects)
	}
}
