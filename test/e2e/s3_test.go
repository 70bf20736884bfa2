//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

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
		output, passed := c.Berth(rig.Config{Tail: store.table(secret)}, "check", "--live")
		if expectText(t, output, want); passed != (secret == secretKey) || strings.Contains(output, secret) {
			t.Errorf("passed is %t:\n%s", passed, output)
		}
	}
	if objects := store.objects(); len(objects) != 1 {
		t.Errorf("the check left %q", objects)
	}
}

func TestARoleHandsTheJobKeysForOneObject(t *testing.T) {
	t.Parallel()
	e, store := newEngine(t), newBucket(t)
	// Amazon's STS is simulated. The keys that it gives are the server's, which checks each part's signature.
	policies := make(chan string, 10)
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if policy := r.FormValue("Policy"); policy != "" {
			policies <- policy
		}
		fmt.Fprintf(w, `<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleResult><Credentials>
			<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
			accessKey, secretKey, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	}))
	defer sts.Close()
	e.Env = append(e.Env, "AWS_ENDPOINT_URL_STS="+sts.URL)
	e.Start(rig.Config{Tail: strings.Replace(store.table("only-good-for-sts"), "s3 = {", "s3 = {RoleARN = 'arn:aws:iam::123456789012:role/cache', ", 1)})
	cache := []gitlab.Cache{{Key: "large", Paths: []string{"vendor"}}}
	e.Enqueue(gitlabsim.Spec{
		Cache: cache, Timeout: 3 * time.Hour, Variables: variables("CACHE_COMPRESSION_LEVEL", "fastest"),
		Script: []string{"mkdir vendor; head -c 70000000 /dev/urandom >vendor/blob; sha256sum vendor/blob >vendor/sum"},
	}).Expect(rig.Want{Once: []string{"Created cache", "credentials for the cache expire in 1h0m0s"}})
	e.Enqueue(gitlabsim.Spec{Cache: cache, Script: []string{"sha256sum -c vendor/sum"}}).
		Expect(rig.Want{Once: []string{"The cache is unchanged"}, Lacks: []string{"WARNING"}})

	name := store.objects()[0]
	if stored, err := store.StatObject(t.Context(), store.name, name, minio.StatObjectOptions{}); err != nil || !strings.HasSuffix(stored.ETag, "-3") {
		t.Errorf("the object did not arrive in three parts: %q, %v", stored.ETag, err)
	}
	expectText(t, <-policies, `"Resource":"arn:aws:s3:::`+store.name+"/"+name+`"`)
}
