package bucket

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"golang.org/x/oauth2"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func queryOf(t *testing.T, address string) url.Values {
	t.Helper()
	parsed, err := url.Parse(address)
	must(t, err)
	return parsed.Query()
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func serveTLS(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// privateAuthority vouches for serveTLS: all of httptest's servers have one certificate.
func privateAuthority() gitlab.Endpoint {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return gitlab.Endpoint{CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
}

func trusting(t *testing.T) *http.Client {
	b, err := Open(config.Cache{Type: config.CacheS3}, privateAuthority())
	must(t, err)
	return b.client
}

// The inputs and the text to sign are those of "Simple PUT" in Google's conformance tests for V4 signatures.
func TestGCSSignsWhatGoogleExpects(t *testing.T) {
	const (
		email = "test-iam-credentials@dummy-project-id.iam.gserviceaccount.com"
		text  = "GOOG4-RSA-SHA256\n20190201T090000Z\n20190201/auto/storage/goog4_request\n78742860705da91404222d5d66ff89850292471199c3c2808d116ad12e6177b4"
	)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	encoded, _ := x509.MarshalPKCS8PrivateKey(key)
	file := filepath.Join(t.TempDir(), "key.json")
	must(t, os.WriteFile(file, fmt.Appendf(nil, `{"client_email": %q, "private_key": %q}`, email, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})), 0o600))
	g, err := openGCS(config.GCS{BucketName: "test-bucket", CredentialsFile: file}, trusting(t))
	must(t, err)
	fromFile, err := g.findAccount(t.Context())
	must(t, err)

	g.iam = serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ Payload []byte }
		if json.NewDecoder(r.Body).Decode(&asked) != nil || r.Header.Get("Authorization") != "Bearer token" || !strings.HasSuffix(r.URL.Path, email+":signBlob") {
			w.WriteHeader(http.StatusForbidden)
		}
		digest := sha256.Sum256(asked.Payload)
		signature, _ := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
		_ = json.NewEncoder(w).Encode(map[string][]byte{"signedBlob": signature})
	})
	byIAM := serviceAccount{email: email, tokens: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "token"})}
	for _, account := range []serviceAccount{fromFile, byIAM} {
		now := time.Date(2019, 2, 1, 9, 0, 0, 0, time.UTC)
		address, err := g.signedURL(t.Context(), account, http.MethodPut, "test-object", now, now.Add(10*time.Second))
		must(t, err)
		signature, _ := hex.DecodeString(queryOf(t, address).Get("X-Goog-Signature"))
		digest := sha256.Sum256([]byte(text))
		if rsa.VerifyPKCS1v15(&key.PublicKey, crypto.SHA256, digest[:], signature) != nil || !strings.HasPrefix(address, "https://storage.googleapis.com/test-bucket/test-object?") {
			t.Errorf("the address is wrong: %s", address)
		}
	}
}

type azureIdentity struct{}

func (azureIdentity) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: "token"}, nil
}

// The signatures are those that Microsoft's azblob library makes of the same inputs.
func TestAzureSignsAsMicrosoftDoes(t *testing.T) {
	for accountKey, want := range map[string]string{"a2V5": "hzsKUbUEgLqjhcJ1XES/wL5g7pywYYKHvxtvnHZWh7w=", "": "rHQEQ+r7E6U0EV8Nkp6mZQXlaGnrz/hSsrP/58o35Ig="} {
		a, err := openAzure(config.Azure{AccountName: "account", AccountKey: accountKey, ContainerName: "caches"}, trusting(t))
		must(t, err)
		a.identity = func() (azcore.TokenCredential, error) { return azureIdentity{}, nil }
		a.service = serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer token" || r.URL.Query().Get("comp") != "userdelegationkey" {
				w.WriteHeader(http.StatusForbidden)
			}
			fmt.Fprint(w, `<UserDelegationKey><SignedOid>oid</SignedOid><SignedTid>tid</SignedTid><SignedStart>2030-01-01T00:00:00Z</SignedStart>
				<SignedExpiry>2030-01-03T00:00:00Z</SignedExpiry><SignedService>b</SignedService><SignedVersion>2020-12-06</SignedVersion><Value>ZGVsZWdhdGVk</Value></UserDelegationKey>`)
		})
		a.key.fetch = func(ctx context.Context, until time.Time) (azureKey, time.Time, error) {
			key, _, err := a.fetchKey(ctx, until)
			return key, time.Time{}, err // its expiry goes by today's date, which the signature must not
		}
		object := job.CacheObject{Name: "project/7/a b+ü"}
		_, err = a.sign(t.Context(), http.MethodPut, &object, time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC))
		must(t, err)
		if queryOf(t, object.URL).Get("sig") != want || !strings.Contains(object.URL, "/caches/project/7/a%20b%2B%C3%BC?") || !object.TakesBlocks {
			t.Errorf("got %+v, want the signature %s", object, want)
		}
	}
}

func TestACacheKeyCannotWidenItsPolicy(t *testing.T) {
	const want = `"arn:aws-cn:s3:::caches/project/7/${*}${?}${$}{aws:userid}"`
	if got := uploadPolicy("arn:aws-cn:iam::123456789012:role/cache", config.S3{BucketName: "caches"}, "project/7/*?${aws:userid}"); !strings.Contains(got, want) {
		t.Errorf("got %s, want %s in it", got, want)
	}
}

func TestCredentialsAreRenewedBeforeTheyAreTooShortForAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			fetches int
			outage  error
		)
		keys := refreshingCache[int]{fetch: func(context.Context, time.Time) (int, time.Time, error) {
			fetches++
			return fetches, time.Now().Add(time.Hour), outage
		}}
		expect := func(after, job time.Duration, want int) {
			t.Helper()
			time.Sleep(after)
			if got, _, err := keys.get(t.Context(), time.Now().Add(job)); got != want || err != nil {
				t.Errorf("got credential %d, %v, want %d", got, err, want)
			}
		}
		expect(0, 30*time.Minute, 1)
		expect(20*time.Minute, 30*time.Minute, 1)
		expect(20*time.Minute, 30*time.Minute, 2)
		expect(time.Second, 5*time.Hour, 2) // nothing longer is to be had
		outage = errors.New("away")
		expect(40*time.Minute, 30*time.Minute, 2)
		time.Sleep(time.Hour)
		if _, _, err := keys.get(t.Context(), time.Now()); !errors.Is(err, outage) {
			t.Errorf("an expired credential came with %v", err)
		}
	})
}

func TestS3IsReachedThroughAPrivateAuthority(t *testing.T) {
	address := serveTLS(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<LocationConstraint>eu-north-1</LocationConstraint>`)
	})
	settings := config.S3{ServerAddress: strings.TrimPrefix(address, "https://"), BucketName: "caches", AccessKey: "a", SecretKey: "s"}
	b, err := Open(config.Cache{Type: config.CacheS3, S3: settings}, privateAuthority())
	must(t, err)
	object := &job.CacheObject{Name: "key"}
	_, err = b.Sign(t.Context(), []job.Cache{{Save: object}}, time.Now().Add(time.Hour))
	must(t, err)
	if !strings.Contains(object.URL, "eu-north-1") {
		t.Errorf("got %s", object.URL)
	}
	must(t, b.Remove(t.Context(), object.Name))
}
