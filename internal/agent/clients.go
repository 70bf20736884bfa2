package agent

import (
	"context"
	"net/http"

	"github.com/berth-ci/berth/internal/agent/download"
	"github.com/berth-ci/berth/internal/agent/store"
	"github.com/berth-ci/berth/internal/agent/uplink"
	"github.com/berth-ci/berth/internal/gitlab"
)

// jobAPI is the part of GitLab's API that a job token opens. *gitlab.Job implements it.
type jobAPI interface {
	uplink.Job
	UploadArtifact(ctx context.Context, upload gitlab.Upload) error
	ArtifactsRequest(ctx context.Context, direct bool) (*http.Client, *http.Request, error)
}

// clients are what the engine calls GitLab and the cache's bucket with.
type clients struct {
	// gitlabJob returns the API of the job with that id.
	gitlabJob func(id int64, token string) jobAPI
	bucket    *store.Bucket
	downloads *download.Pool
}

// newClients returns the clients for a GitLab endpoint. It makes no call.
func newClients(endpoint gitlab.Endpoint, connections int) (clients, error) {
	client, err := gitlab.NewClient(endpoint)
	if err != nil {
		return clients{}, err
	}
	// The bucket may share GitLab's CA and proxy, but must not get its client certificate.
	transport, err := gitlab.Endpoint{CA: endpoint.CA, Proxy: endpoint.Proxy}.Transport()
	if err != nil {
		return clients{}, err
	}
	downloads := download.NewPool(connections)
	return clients{
		gitlabJob: func(id int64, token string) jobAPI { return client.Job(id, token) },
		bucket:    store.New(&http.Client{Transport: transport}, downloads),
		downloads: downloads,
	}, nil
}
