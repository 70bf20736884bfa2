package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// gcs makes V4 signed URLs. Google's storage library does too, but would bring gRPC and double the program's size.
type gcs struct {
	settings config.GCS
	client   *http.Client
	// host serves the objects, and iam signs for an account whose key the manager does not have.
	host, iam string
	account   refreshingCache[serviceAccount]
}

// iamKeyLifetime is how long Google promises that what IAM has signed stays valid.
const iamKeyLifetime = 12 * time.Hour

func openGCS(settings config.GCS, client *http.Client) (*gcs, error) {
	domain := cmp.Or(settings.UniverseDomain, "googleapis.com")
	g := &gcs{settings: settings, client: client, host: "storage." + domain, iam: "https://iamcredentials." + domain}
	g.account.fetch = func(ctx context.Context, _ time.Time) (serviceAccount, time.Time, error) {
		account, err := g.findAccount(ctx)
		return account, time.Time{}, err
	}
	g.account.rotates = true
	if settings.CredentialsFile == "" && settings.PrivateKey == "" {
		return g, nil
	}
	_, err := g.findAccount(context.Background())
	return g, err
}

func (g *gcs) sign(ctx context.Context, method string, object *job.CacheObject, until time.Time) (time.Time, error) {
	account, _, err := g.account.get(ctx, time.Now())
	if err != nil {
		return until, err
	}
	now := time.Now().UTC()
	object.URL, err = g.signedURL(ctx, account, method, object.Name, now, until)
	object.TakesChunks = method == http.MethodPut
	if account.key == nil {
		until = earlierExpiry(until, now.Add(iamKeyLifetime))
	}
	return until, err
}

func (g *gcs) signedURL(ctx context.Context, account serviceAccount, method, name string, now, until time.Time) (string, error) {
	const algorithm = "GOOG4-RSA-SHA256"
	stamp := now.Format("20060102T150405Z")
	scope := now.Format("20060102") + "/auto/storage/goog4_request"
	path := s3utils.EncodePath("/" + g.settings.BucketName + "/" + name)
	query := s3utils.QueryEncode(url.Values{
		"X-Goog-Algorithm":     {algorithm},
		"X-Goog-Credential":    {account.email + "/" + scope},
		"X-Goog-Date":          {stamp},
		"X-Goog-Expires":       {strconv.Itoa(int(until.Sub(now).Seconds()))},
		"X-Goog-SignedHeaders": {"host"},
	})
	canonicalRequest := strings.Join([]string{method, path, query, "host:" + g.host, "", "host", "UNSIGNED-PAYLOAD"}, "\n")
	digest := sha256.Sum256([]byte(canonicalRequest))
	stringToSign := strings.Join([]string{algorithm, stamp, scope, hex.EncodeToString(digest[:])}, "\n")
	signature, err := g.signBytes(ctx, account, []byte(stringToSign))
	return "https://" + g.host + path + "?" + query + "&X-Goog-Signature=" + hex.EncodeToString(signature), err
}

// signBytes signs with the account's private key, or else through IAM's signBlob.
func (g *gcs) signBytes(ctx context.Context, account serviceAccount, text []byte) ([]byte, error) {
	if account.key != nil {
		digest := sha256.Sum256(text)
		return rsa.SignPKCS1v15(nil, account.key, crypto.SHA256, digest[:])
	}
	token, err := account.tokens.Token()
	if err != nil {
		return nil, fmt.Errorf("logging in to Google: %w", err)
	}
	body, _ := json.Marshal(map[string][]byte{"payload": text})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, g.iam+"/v1/projects/-/serviceAccounts/"+url.PathEscape(account.email)+":signBlob", nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	token.SetAuthHeader(request)
	_, reply, err := gitlab.Exchange(g.client, request, int64(len(body)), func() io.Reader { return bytes.NewReader(body) })
	if err != nil {
		return nil, fmt.Errorf("the manager needs the role Service Account Token Creator on %s: %w", account.email, err)
	}
	var answer struct{ SignedBlob []byte }
	err = json.Unmarshal(reply, &answer)
	return answer.SignedBlob, err
}
