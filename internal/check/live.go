package check

import (
	"cmp"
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
	"github.com/berth-ci/berth/internal/executor/kubernetes"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const (
	bucketTimeout = 30 * time.Second
	bucketTable   = "runners.cache.s3"
)

// Inspector asks an entry's cluster whether it would run the entry's pods.
type Inspector func(ctx context.Context, runner *config.Runner, agentImage string) []kubernetes.Observation

// Live adds what GitLab, the bucket and the cluster say of each entry that Berth can run. It takes no job.
func (r *Report) Live(ctx context.Context, inspect Inspector) {
	for _, e := range r.entries() {
		if !e.runner.CanRun() {
			continue
		}
		passed := []string{e.askGitLab(ctx, r.Path), e.askBucket(ctx)}
		if e.runner.Executor == config.ExecutorKubernetes {
			passed = append(passed, e.askCluster(ctx, inspect)...)
		}
		for _, line := range passed {
			if line != "" {
				r.Passed = append(r.Passed, withoutStandIns(e.Redactor().Replace(cmp.Or(e.runner.Label(), "the entry")+": "+line)))
			}
		}
	}
}

func (e entry) skip(key, what, reason string) {
	e.AddAt(e.runner, key, config.SeverityInfo, CodeNotChecked, fmt.Sprintf("%s was not asked: %s", what, reason))
}

// askGitLab returns a line on success, as do askBucket and askCluster.
func (e entry) askGitLab(ctx context.Context, configPath string) string {
	r := e.runner
	if r.URL == "" || r.Token == "" || !e.IsSound(&r.URL) || !e.IsSound(&r.Token) {
		e.skip("runners.token", "GitLab", "that takes a usable url and token")
		return ""
	}
	record, err := verify(ctx, r, configPath)
	switch {
	case gitlab.StatusCode(err) == http.StatusForbidden:
		e.Add(&r.Token, config.SeverityError, CodeGitLab, "GitLab rejects this token, so the runner gets no jobs; take a new one from the runner's page (%v)", err)
		return ""
	case err != nil:
		e.Add(&r.URL, config.SeverityError, CodeGitLab, "the token cannot be verified, so the runner would not start: %v", err)
		return ""
	case !record.TokenExpiresAt.IsZero() && r.TokenExpiresAt.IsZero():
		e.warn(&r.Token, config.CodeTokenExpires, config.TokenExpiryFormat, record.TokenExpiresAt.UTC().Format(time.DateOnly))
	}
	return "GitLab accepts the token"
}

func verify(ctx context.Context, runner *config.Runner, configPath string) (gitlab.Runner, error) {
	endpoint, err := runner.Endpoint()
	if err != nil {
		return gitlab.Runner{}, err
	}
	systemID, _, err := config.PeekSystemID(configPath)
	if err != nil {
		return gitlab.Runner{}, err
	}
	client, err := gitlab.NewClient(endpoint)
	if err != nil {
		return gitlab.Runner{}, err
	}
	defer client.Close()
	return client.Verify(ctx, gitlab.Identity{Token: runner.Token, SystemID: systemID, Info: gitlab.NewInfo(runner.Executor)})
}

func (e entry) askBucket(ctx context.Context) string {
	cache := &e.runner.Cache
	switch s3 := &cache.S3; {
	case !cache.HasBucket():
		return ""
	case !e.IsSound(cache) || s3.BucketName == "":
		e.skip(bucketTable, "the bucket", "not all of its settings are known and valid")
		return ""
	case e.Template && s3.AuthenticationType != "iam" && (s3.AccessKey == "" || s3.SecretKey == ""):
		e.skip(bucketTable, "the bucket", "the template leaves its keys to registration")
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	name := path.Join("/", cache.Path, "berth-check-"+strings.ToLower(rand.Text()))[1:]
	store, err := bucket.Open(cache.S3)
	var stored bool
	if err == nil {
		stored, err = e.roundTrip(ctx, store, name)
	}
	if stored {
		if err := store.Remove(ctx, name); err != nil {
			e.AddAt(e.runner, bucketTable, config.SeverityInfo, CodeBucket,
				fmt.Sprintf("the test object %s could not be deleted (%v); jobs need no right to delete, so only remove it by hand", name, err))
		}
	}
	if err != nil {
		e.AddAt(e.runner, bucketTable, config.SeverityError, CodeBucket,
			fmt.Sprintf("jobs would run without their caches: %v; check the address, the bucket's name, and that the keys may put and get objects", err))
		return ""
	}
	return fmt.Sprintf("the bucket %s stores and returns an object by signed URLs", cache.S3.BucketName)
}

// roundTrip uses the bucket as a job does.
func (e entry) roundTrip(ctx context.Context, store *bucket.Bucket, name string) (stored bool, err error) {
	caches := []job.Cache{{Save: &job.CacheObject{Name: name}, Restore: []job.CacheObject{{Name: name}}}}
	if err := store.Sign(ctx, caches, time.Now().Add(2*bucketTimeout)); err != nil {
		return false, err
	}
	// Jobs trust the runner's authorities for the bucket too. If they cannot be read, askGitLab has said so.
	endpoint, _ := e.runner.Endpoint()
	transport, err := gitlab.Endpoint{CA: endpoint.CA, Proxy: endpoint.Proxy}.Transport()
	if err != nil {
		return false, err
	}
	defer transport.CloseIdleConnections()
	client, save := &http.Client{Transport: transport}, caches[0].Save

	put, errPut := http.NewRequestWithContext(ctx, http.MethodPut, save.URL, nil)
	get, errGet := http.NewRequestWithContext(ctx, http.MethodGet, caches[0].Restore[0].URL, nil)
	if errPut != nil || errGet != nil {
		return false, errors.New("the signed address is not a URL") // their text holds the signature
	}
	if save.Header != nil {
		put.Header = save.Header
	}
	if err := gitlab.Send(client, put, int64(len(name)), func() io.Reader { return strings.NewReader(name) }); err != nil {
		return false, err
	}
	var returned strings.Builder
	if err = gitlab.Receive(client, get, &returned); err == nil && returned.String() != name {
		err = errors.New("the server returned something other than what was stored")
	}
	return true, err
}

func (e entry) askCluster(ctx context.Context, inspect Inspector) (passed []string) {
	if !e.IsValid(&e.runner.Kubernetes) {
		e.skip(kubernetesTable, "the cluster", "the table has errors")
		return nil
	}
	if !e.IsSound(&e.runner.Kubernetes) {
		e.skip(kubernetesTable, "the cluster", "the table has values that only Helm can fill in; render the chart, and check the config that comes out")
		return nil
	}
	for _, seen := range inspect(ctx, e.runner, e.agentImage()) {
		if seen.Passed {
			passed = append(passed, seen.Message)
		} else {
			e.AddAt(e.runner, cmp.Or(seen.Key, kubernetesTable), seen.Severity, CodeCluster, seen.Message)
		}
	}
	return passed
}
