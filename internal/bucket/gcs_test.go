package bucket

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

const googleSigner = "cache@project.iam.gserviceaccount.com"

// serveGoogle answers for STS, OAuth, IAM and the metadata server, which gives that name for the default account.
// Its signature is the token that asked for it, and the account.
func serveGoogle(t *testing.T, defaultAccount string) string {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		grant := func(token string) {
			fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, token)
		}
		bearer := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch account, method, _ := strings.Cut(path.Base(r.URL.Path), ":"); {
		case r.FormValue("subject_token") == "projected":
			grant("federated")
		case r.FormValue("refresh_token") == "refresh":
			grant("user")
		case strings.HasSuffix(r.URL.Path, "/default/token"):
			grant("metadata")
		case strings.HasSuffix(r.URL.Path, "/default/email"):
			fmt.Fprint(w, defaultAccount)
		case method == "generateAccessToken":
			fmt.Fprintf(w, `{"accessToken": "impersonated-by-%s", "expireTime": %q}`, bearer, time.Now().Add(time.Hour).Format(time.RFC3339))
		case method == "signBlob":
			_ = json.NewEncoder(w).Encode(map[string][]byte{"signedBlob": []byte(bearer + " " + account)})
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(address, "http://"))
	t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", "")
	t.Setenv("HOME", t.TempDir())
	return address
}

// signedByGoogle returns the signature of an upload, or the error's text.
func signedByGoogle(t *testing.T, iam string, settings config.GCS) string {
	b, err := Open(config.Cache{Type: config.CacheGCS, GCS: settings}, gitlab.Endpoint{})
	if err != nil {
		return err.Error()
	}
	b.signer.(*gcs).iam = iam
	object := &job.CacheObject{Name: "key"}
	if _, err := b.Sign(t.Context(), []job.Cache{{Save: object}}, time.Now().Add(time.Hour)); err != nil {
		return err.Error()
	}
	signature, err := hex.DecodeString(queryOf(t, object.URL).Get("X-Goog-Signature"))
	must(t, err)
	return string(signature)
}

func TestGCSSignsWithEveryTypeOfCredentialsFile(t *testing.T) {
	google := serveGoogle(t, "")
	external := func(token string) string {
		return fmt.Sprintf(`"type": "external_account", "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/ci/providers/cluster",
			"subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "token_url": "%s/v1/token", "credential_source": {"file": %q}`, google, tempFile(t, token))
	}
	user := fmt.Sprintf(`"type": "authorized_user", "client_id": "id", "client_secret": "s", "refresh_token": "refresh", "token_uri": "%s/token"`, google)
	impersonating := fmt.Sprintf(`, "service_account_impersonation_url": "%s/v1/projects/-/serviceAccounts/%s:generateAccessToken"`, google, googleSigner)

	for name, test := range map[string]struct{ file, accessID, want string }{
		"external, impersonating": {external("projected") + impersonating, "", "impersonated-by-federated " + googleSigner},
		"AccessID comes first":    {external("projected") + impersonating, "other@example.com", "impersonated-by-federated other@example.com"},
		"external, direct":        {external("projected"), googleSigner, "federated " + googleSigner},
		"impersonated":            {`"type": "impersonated_service_account", "source_credentials": {` + user + `}` + impersonating, "", "impersonated-by-user " + googleSigner},
		"a user":                  {user, googleSigner, "user " + googleSigner},
		"nobody to sign":          {external("projected"), "", "set AccessID"},
		"a refused token":         {external("expired") + impersonating, "", "logging in to Google"},
		"an unknown type":         {`"type": "other"`, googleSigner, `unknown credential type: "other"`},
	} {
		t.Run(name, func(t *testing.T) {
			settings := config.GCS{BucketName: "caches", AccessID: test.accessID, CredentialsFile: tempFile(t, "\ufeff{"+test.file+"}\r\n")}
			if got := signedByGoogle(t, google, settings); !strings.Contains(got, test.want) {
				t.Errorf("as CredentialsFile: got %q, want %q", got, test.want)
			}
			settings.CredentialsFile = ""
			t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", tempFile(t, "{"+test.file+"}"))
			if got := signedByGoogle(t, google, settings); !strings.Contains(got, test.want) {
				t.Errorf("as the default: got %q, want %q", got, test.want)
			}
		})
	}
}

func TestGCSSignsWithWorkloadIdentity(t *testing.T) {
	for _, test := range []struct{ defaultAccount, accessID, want string }{
		{googleSigner, "", "metadata " + googleSigner},
		{"project.svc.id.goog", googleSigner, "metadata " + googleSigner},
		{"project.svc.id.goog", "", "set AccessID"},
	} {
		if got := signedByGoogle(t, serveGoogle(t, test.defaultAccount), config.GCS{BucketName: "caches", AccessID: test.accessID}); !strings.Contains(got, test.want) {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
