package bucket

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// azureVersion is the API version of the signatures. It decides which fields a signature covers.
const azureVersion = "2020-12-06"

// azure makes shared access signatures for single blobs. Microsoft's blob library does too, but would bring Apache Arrow.
type azure struct {
	settings config.Azure
	service  string
	client   *http.Client
	identity func() (azcore.TokenCredential, error)
	key      refreshingCache[azureKey]
}

// azureKey is a signing key: the account key, which has only Value, or a user delegation key.
type azureKey struct {
	Value                                                                         string
	SignedOid, SignedTid, SignedStart, SignedExpiry, SignedService, SignedVersion string
}

func openAzure(settings config.Azure, client *http.Client) (*azure, error) {
	if _, err := base64.StdEncoding.DecodeString(settings.AccountKey); err != nil {
		return nil, errors.New("AccountKey is not in base64")
	}
	a := &azure{
		settings: settings,
		service:  "https://" + settings.AccountName + "." + cmp.Or(settings.StorageDomain, "blob.core.windows.net"),
		client:   client,
		identity: sync.OnceValues(func() (azcore.TokenCredential, error) {
			return azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: azcore.ClientOptions{Transport: client}})
		}),
	}
	a.key.fetch = a.fetchKey
	return a, nil
}

func azureTime(moment time.Time) string { return moment.UTC().Format(time.RFC3339) }

// fetchKey returns the account key, or else requests a user delegation key with the manager's identity.
func (a *azure) fetchKey(ctx context.Context, until time.Time) (key azureKey, expires time.Time, err error) {
	if a.settings.AccountKey != "" {
		return azureKey{Value: a.settings.AccountKey}, time.Time{}, nil
	}
	identity, err := a.identity()
	if err != nil {
		return key, expires, err
	}
	token, err := identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
	if err != nil {
		return key, expires, fmt.Errorf("the config has no AccountKey, and the manager has no identity: %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.service+"/?restype=service&comp=userdelegationkey", nil)
	if err != nil {
		return key, expires, err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + token.Token},
		"X-Ms-Version":  {azureVersion},
		"Content-Type":  {"application/xml"},
	}
	// The key starts early to allow for clock skew, and ends late so that later jobs can reuse it.
	start := time.Now().Add(-5 * time.Minute)
	expires = earlierExpiry(until.Add(12*time.Hour), start.Add(maxSignatureLifetime))
	body := fmt.Sprintf(`%s<KeyInfo><Start>%s</Start><Expiry>%s</Expiry></KeyInfo>`, xml.Header, azureTime(start), azureTime(expires))
	_, reply, err := gitlab.Exchange(a.client, request, int64(len(body)), func() io.Reader { return strings.NewReader(body) })
	if err != nil {
		return key, expires, fmt.Errorf("the manager's identity needs the role Storage Blob Data Contributor on the account: %w", err)
	}
	err = xml.Unmarshal(reply, &key)
	return key, expires, err
}

var azurePermissions = map[string]string{http.MethodGet: "r", http.MethodPut: "w", http.MethodDelete: "d"}

func (a *azure) sign(ctx context.Context, method string, object *job.CacheObject, until time.Time) (time.Time, error) {
	key, expires, err := a.key.get(ctx, until)
	if err != nil {
		return until, err
	}
	secret, err := base64.StdEncoding.DecodeString(key.Value)
	if err != nil {
		return until, errors.New("the signing key is not in base64")
	}
	until = earlierExpiry(until, expires)
	query := url.Values{
		"sp":  {azurePermissions[method]},
		"se":  {azureTime(until)},
		"spr": {"https"},
		"sv":  {azureVersion},
		"sr":  {"b"},
	}
	grantor := []string{"si"}
	if key.SignedOid != "" {
		grantor = []string{"skoid", "sktid", "skt", "ske", "sks", "skv", "saoid", "suoid", "scid"}
		for i, value := range []string{key.SignedOid, key.SignedTid, key.SignedStart, key.SignedExpiry, key.SignedService, key.SignedVersion} {
			query.Set(grantor[i], value)
		}
	}
	path := "/" + a.settings.ContainerName + "/" + object.Name
	fields := []string{query.Get("sp"), query.Get("st"), query.Get("se"), "/blob/" + a.settings.AccountName + path}
	for _, name := range append(grantor, "sip", "spr", "sv", "sr", "snapshot", "ses", "rscc", "rscd", "rsce", "rscl", "rsct") {
		fields = append(fields, query.Get(name))
	}
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(strings.Join(fields, "\n")))
	query.Set("sig", base64.StdEncoding.EncodeToString(mac.Sum(nil)))

	object.URL = a.service + s3utils.EncodePath(path) + "?" + query.Encode()
	if method == http.MethodPut {
		object.Header = http.Header{"X-Ms-Blob-Type": {"BlockBlob"}}
		object.TakesBlocks = true
	}
	return until, nil
}
