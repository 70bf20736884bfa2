//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/test/rig"
)

const (
	s3Address = nodeIP + ":8333"
	accessKey = "berth-test"
	secretKey = "berth-test-secret-key"
)

// s3Server is the one SeaweedFS that all tests share. It checks signatures.
// It runs only while a test has a bucket, since some minutes after it was used, SeaweedFS 4.18 can keep a whole core busy.
type s3Server struct {
	mu      sync.Mutex
	buckets int
	process *exec.Cmd
}

var sharedS3 s3Server

// use keeps the server running until the test ends.
func (s *s3Server) use(t *testing.T) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.buckets == 0 {
		s.process = startSeaweedFS(t)
	}
	s.buckets++
	t.Cleanup(s.release)
}

func (s *s3Server) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buckets--
	if s.buckets == 0 {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		_ = os.RemoveAll(s.process.Dir)
	}
}

func startSeaweedFS(t *testing.T) *exec.Cmd {
	t.Helper()
	dir, err := os.MkdirTemp("", "berth-s3") // it may outlive this test
	if err != nil {
		t.Fatal(err)
	}
	identities := filepath.Join(dir, "s3.json")
	writeFile(t, identities, fmt.Sprintf(
		`{"identities": [{"name": "test", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, accessKey, secretKey))
	server := exec.Command("weed", "server", "-dir", dir, "-ip", nodeIP, "-s3", "-s3.config", identities,
		"-master.raftHashicorp", "-master.electionTimeout=100ms", "-master.heartbeatInterval=50ms", "-master.volumeSizeLimitMB=64", "-volume.max=200")
	server.Dir = dir
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	return server
}

type bucket struct {
	*minio.Client
	t    *testing.T
	name string
}

func newBucket(t *testing.T) bucket {
	t.Helper()
	sharedS3.use(t)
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

func TestIncrementalCachesOnS3(t *testing.T) {
	t.Parallel()
	store := newBucket(t)
	c, e := newCluster(t), newEngine(t)
	c.Incremental, e.Incremental = true, true
	// One GitLab, so that a pod and a Docker host have the same project.
	e.GitLab = c.GitLab
	e.Runner = c.GitLab.AddRunner()
	e.label = "berth-ci.github.io/runner=" + string(job.NewOwner(e.GitLab.URL(), e.Runner.ID))
	c.Start(rig.Config{Tail: store.table(secretKey)})
	e.Start(rig.Config{Tail: store.table(secretKey)})
	const describe = `(find vendor | sort | xargs stat -c '%N %f %Y'; find vendor -type f | sort | xargs md5sum) | md5sum | sed 's/^/files /'`
	var saved []string
	run := func(r *rig.Rig, script string, once ...string) {
		t.Helper()
		got := r.Enqueue(gitlabsim.Spec{
			Cache:  []gitlab.Cache{{Key: "deps", Paths: []string{"vendor"}}},
			Script: []string{"mkdir -p vendor", describe, script, describe},
		}).Expect(rig.Want{Once: once, Lacks: []string{"WARNING"}})
		described := regexp.MustCompile(`(?m)^files \w+`).FindAllString(got.Text(), -1)
		if len(saved) > 0 && described[0] != saved[len(saved)-1] {
			t.Errorf("before %q, the files are not those that were saved:\n%s", script, got.Text())
		}
		saved = append(saved, described[1])
	}
	run(e.Rig, "head -c 20000000 /dev/urandom >vendor/blob; for n in 1 2 3; do echo $n >vendor/$n; done", "no cache with this key")
	run(c.Rig, "rm vendor/1; chmod 600 vendor/2; ln -s 3 vendor/link", "by saving only its changes")
	run(e.Rig, "echo more >>vendor/3; mkdir vendor/1", "only its changes are downloaded", "by saving only its changes")
	run(e.Rig, "true", "so it is not downloaded", "The cache is unchanged")
	run(c.Rig, "true", "The cache is unchanged")

	objects := store.objects()
	slices.Sort(objects)
	if len(objects) != 2 || !strings.HasPrefix(objects[1], "ci/project/delta/") {
		t.Fatalf("the bucket holds %q", objects)
	}
	if delta, err := store.StatObject(t.Context(), store.name, objects[1], minio.StatObjectOptions{}); err != nil || delta.Size > 2000 {
		t.Errorf("the delta has %d bytes: %v", delta.Size, err)
	}
	if err := store.RemoveObject(t.Context(), store.name, objects[1], minio.RemoveObjectOptions{}); err != nil {
		t.Fatal(err)
	}
	saved = saved[:1]
	run(e.Rig, "true", "so it is not downloaded")
}

func TestARoleHandsTheJobKeysForOneObject(t *testing.T) {
	leaveToReleaseCheck(t)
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
		Expect(rig.Want{Once: []string{"The cache is unchanged", "so it is not downloaded"}, Lacks: []string{"WARNING"}})

	name := store.objects()[0]
	if stored, err := store.StatObject(t.Context(), store.name, name, minio.StatObjectOptions{}); err != nil || !strings.HasSuffix(stored.ETag, "-3") {
		t.Errorf("the object did not arrive in three parts: %q, %v", stored.ETag, err)
	}
	expectText(t, <-policies, `"Resource":"arn:aws:s3:::`+store.name+"/"+name+`"`)
}
