package bucket

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/test/moto"
)

const cacheRole = "arn:aws:iam::123456789012:role/cache"

var keyless = config.S3{ServerAddress: "s3.example.com", BucketName: "caches", BucketLocation: "eu-west-1"}

// amazon is STS with a role's maximum session duration, which moto lacks. It is also an instance's and a container's metadata.
type amazon struct {
	longest time.Duration
	// refusal is the message for a longer session. The default is Amazon's.
	refusal string

	mu    sync.Mutex
	asked []time.Duration
}

// serveAmazon points every source of keys at the mock, and returns its URL.
func serveAmazon(t *testing.T, a *amazon) string {
	moto.Isolate(t)
	address := serve(t, a.answer)
	t.Setenv("AWS_ENDPOINT_URL_STS", address)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", address)
	return address
}

func (a *amazon) answer(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.FormValue("Action") != "":
		a.answerAsSTS(w, r)
	case r.Method == http.MethodPut:
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
		fmt.Fprint(w, "token")
	case strings.HasSuffix(r.URL.Path, "/security-credentials/"):
		fmt.Fprint(w, "instance")
	default:
		fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": "s", "Token": "session", "Expiration": %q}`,
			filepath.Base(r.URL.Path), time.Now().Add(6*time.Hour).UTC().Format(time.RFC3339))
	}
}

func (a *amazon) answerAsSTS(w http.ResponseWriter, r *http.Request) {
	seconds, _ := strconv.Atoi(cmp.Or(r.FormValue("DurationSeconds"), "3600"))
	length := time.Duration(seconds) * time.Second
	a.mu.Lock()
	defer a.mu.Unlock()
	a.asked = append(a.asked, length.Truncate(10*time.Minute))
	if length > a.longest {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `<ErrorResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><Error><Type>Sender</Type><Code>ValidationError</Code><Message>%s</Message></Error></ErrorResponse>`,
			cmp.Or(a.refusal, "The requested DurationSeconds exceeds the MaxSessionDuration set for this role."))
		return
	}
	fmt.Fprintf(w, `<%[1]sResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><%[1]sResult><Credentials>
		<AccessKeyId>%[1]s</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>session</SessionToken><Expiration>%[2]s</Expiration>
		</Credentials></%[1]sResult></%[1]sResponse>`, r.FormValue("Action"), time.Now().Add(length).UTC().Format(time.RFC3339))
}

func (a *amazon) expectAsked(t *testing.T, want ...time.Duration) {
	t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Equal(a.asked, want) {
		t.Errorf("STS was asked for %v, want %v", a.asked, want)
	}
}

func tempFile(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func useIRSA(t *testing.T) {
	t.Setenv("AWS_ROLE_ARN", cacheRole)
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", tempFile(t, "projected"))
}

func openBucket(t *testing.T, settings config.S3, trust gitlab.Endpoint) *Bucket {
	t.Helper()
	b, err := Open(config.Cache{Type: config.CacheS3, S3: settings}, trust)
	must(t, err)
	return b
}

// signUpload signs for a job of that length. It returns the URL, and how long it is valid to the minute.
func signUpload(t *testing.T, b *Bucket, length time.Duration) (*url.URL, time.Duration) {
	t.Helper()
	object := &job.CacheObject{Name: "key"}
	valid, err := b.Sign(t.Context(), []job.Cache{{Save: object}}, time.Now().Add(length))
	must(t, err)
	address, err := url.Parse(object.URL)
	must(t, err)
	return address, time.Until(valid).Round(time.Minute)
}

// scopeOf returns the key and the region that signed.
func scopeOf(address *url.URL) (key, region string) {
	parts := strings.Split(address.Query().Get("X-Amz-Credential"), "/")
	return parts[0], parts[2]
}

func TestS3TakesKeysFromAmazonsChain(t *testing.T) {
	const profiles = "[default]\naws_access_key_id = default\naws_secret_access_key = s\n[ci]\naws_access_key_id = ci\naws_secret_access_key = s\n"
	const assuming = "[default]\nrole_arn = " + cacheRole + "\nsource_profile = ci\n"
	for name, test := range map[string]struct {
		env                 map[string]string
		credentials, config string
		irsa, container     bool
		key                 string
		valid               time.Duration
	}{
		"variables":           {env: map[string]string{"AWS_ACCESS_KEY_ID": "variable", "AWS_SECRET_ACCESS_KEY": "s"}, credentials: profiles, key: "variable", valid: 8 * time.Hour},
		"the default profile": {credentials: profiles, key: "default", valid: 8 * time.Hour},
		"AWS_PROFILE":         {env: map[string]string{"AWS_PROFILE": "ci"}, credentials: profiles, key: "ci", valid: 8 * time.Hour},
		"a profile's role":    {credentials: profiles, config: assuming, key: "AssumeRole", valid: 8 * time.Hour},
		"a profile's length":  {credentials: profiles, config: assuming + "duration_seconds = 7200\n", key: "AssumeRole", valid: 2 * time.Hour},
		"a profile's process": {config: `[default]` + "\n" + `credential_process = echo '{"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "s"}'`, key: "process", valid: 8 * time.Hour},
		"IRSA":                {irsa: true, key: "AssumeRoleWithWebIdentity", valid: 8 * time.Hour},
		"EKS Pod Identity":    {container: true, key: "container", valid: 6 * time.Hour},
		"an instance's role":  {env: map[string]string{"AWS_EC2_METADATA_DISABLED": "false"}, key: "instance", valid: 6 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			address := serveAmazon(t, &amazon{longest: 12 * time.Hour})
			t.Setenv("AWS_SHARED_CREDENTIALS_FILE", tempFile(t, test.credentials))
			t.Setenv("AWS_CONFIG_FILE", tempFile(t, test.config))
			for name, value := range test.env {
				t.Setenv(name, value)
			}
			if test.irsa {
				useIRSA(t)
			}
			if test.container {
				t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", address+"/container")
				t.Setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", tempFile(t, "projected"))
			}
			signed, valid := signUpload(t, openBucket(t, keyless, gitlab.Endpoint{}), 8*time.Hour)
			if key, _ := scopeOf(signed); key != test.key || valid != test.valid {
				t.Errorf("signed by %s for %s, want %s for %s", key, valid, test.key, test.valid)
			}
		})
	}
}

func TestTheConfigsKeysNeedNoAWSConfig(t *testing.T) {
	serveAmazon(t, &amazon{})
	t.Setenv("AWS_PROFILE", "absent")
	settings := keyless
	settings.AccessKey, settings.SecretKey = "config", "s"
	signed, _ := signUpload(t, openBucket(t, settings, gitlab.Endpoint{}), time.Hour)
	if key, _ := scopeOf(signed); key != "config" {
		t.Errorf("signed by %s", key)
	}
}

func TestABrokenAWSConfigIsNamedAndItsSecretsAreNot(t *testing.T) {
	for want, profile := range map[string]string{
		"profile, ci":        "",
		"credential_process": "[profile ci]\ncredential_process = echo SecretAccessKey=hunter2",
	} {
		serveAmazon(t, &amazon{})
		t.Setenv("AWS_PROFILE", "ci")
		t.Setenv("AWS_CONFIG_FILE", tempFile(t, profile))
		_, err := openBucket(t, keyless, gitlab.Endpoint{}).Sign(t.Context(), []job.Cache{{Save: &job.CacheObject{Name: "key"}}}, time.Now().Add(time.Hour))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestASessionIsAsLongAsTheJobOrAsTheRoleAllows(t *testing.T) {
	const h = time.Hour
	for name, test := range map[string]struct {
		sts        *amazon
		job, valid time.Duration
		asked      []time.Duration
	}{
		"the role allows it":       {&amazon{longest: 12 * h}, 3 * h, 3 * h, []time.Duration{4 * h}},
		"it allows just the job":   {&amazon{longest: 4 * h}, 210 * time.Minute, 210 * time.Minute, []time.Duration{270 * time.Minute, 4 * h}},
		"it allows less":           {&amazon{longest: 2 * h}, 3 * h, 2 * h, []time.Duration{4 * h, 4 * h, 3 * h, 2 * h}},
		"no role allows it":        {&amazon{longest: 12 * h}, 30 * h, 12 * h, []time.Duration{12 * h}},
		"a refusal in other words": {&amazon{longest: h, refusal: "Invalid argument"}, 3 * h, h, []time.Duration{4 * h, h}},
	} {
		t.Run(name, func(t *testing.T) {
			serveAmazon(t, test.sts)
			useIRSA(t)
			b := openBucket(t, keyless, gitlab.Endpoint{})
			for range 2 {
				if _, valid := signUpload(t, b, test.job); valid != test.valid {
					t.Errorf("valid for %s, want %s", valid, test.valid)
				}
			}
			test.sts.expectAsked(t, test.asked...)
		})
	}
}

func TestARolesMaximumIsFoundOnceForAllJobs(t *testing.T) {
	sts := &amazon{longest: 2 * time.Hour}
	serveAmazon(t, sts)
	settings := keyless
	settings.AccessKey, settings.SecretKey, settings.RoleARN = "config", "s", cacheRole
	b := openBucket(t, settings, gitlab.Endpoint{})
	var jobs sync.WaitGroup
	for range 3 {
		jobs.Go(func() {
			_, err := b.Sign(t.Context(), []job.Cache{{Save: &job.CacheObject{Name: "key"}}}, time.Now().Add(150*time.Minute))
			if err != nil {
				t.Error(err)
			}
		})
	}
	jobs.Wait()
	sts.expectAsked(t, 210*time.Minute, 3*time.Hour, 2*time.Hour, 2*time.Hour, 2*time.Hour, 2*time.Hour)
}

func TestSTSIsReachedThroughAPrivateAuthority(t *testing.T) {
	for _, byBundle := range []bool{false, true} {
		sts := &amazon{longest: 12 * time.Hour}
		serveAmazon(t, sts)
		useIRSA(t)
		t.Setenv("AWS_ENDPOINT_URL_STS", serveTLS(t, sts.answer))
		trust := privateAuthority()
		if byBundle {
			t.Setenv("AWS_CA_BUNDLE", tempFile(t, trust.CA))
			trust = gitlab.Endpoint{}
		}
		signUpload(t, openBucket(t, keyless, trust), time.Hour)
		sts.expectAsked(t, 2*time.Hour)
	}
}

func TestOnlyAmazonsDefaultAddressBecomesDualStack(t *testing.T) {
	for _, test := range []struct {
		address   string
		dualStack *bool
		want      string
	}{
		{"", nil, "caches.s3.dualstack.eu-west-1.amazonaws.com"},
		{"", new(false), "caches.s3.eu-west-1.amazonaws.com"},
		{"s3.amazonaws.com", nil, "caches.s3.dualstack.eu-west-1.amazonaws.com"},
		{"s3.eu-west-1.amazonaws.com", nil, "caches.s3.eu-west-1.amazonaws.com"},
		{"s3.eu-west-1.amazonaws.com:443", new(true), "caches.s3.eu-west-1.amazonaws.com"},
		{"s3.dualstack.eu-west-1.amazonaws.com", new(false), "caches.s3.dualstack.eu-west-1.amazonaws.com"},
		{"bucket.vpce-1a2b.s3.eu-west-1.vpce.amazonaws.com", nil, "caches.bucket.vpce-1a2b.s3.eu-west-1.vpce.amazonaws.com"},
		{"s3.example.com:9000", nil, "s3.example.com:9000"},
	} {
		// With keys and a region, signing makes no call.
		settings := config.S3{ServerAddress: test.address, DualStack: test.dualStack, BucketName: "caches", BucketLocation: "eu-west-1", AccessKey: "a", SecretKey: "s"}
		if signed, _ := signUpload(t, openBucket(t, settings, gitlab.Endpoint{}), time.Hour); signed.Host != test.want {
			t.Errorf("%q became %s, want %s", test.address, signed.Host, test.want)
		}
	}
}

func TestAFailedRegionLookupIsGuessedAndTriedAgain(t *testing.T) {
	for name, fail := range map[string]http.HandlerFunc{
		"an error":  func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotImplemented) },
		"no answer": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			var repaired atomic.Bool
			address := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if !repaired.Load() {
					fail(w, r)
					return
				}
				fmt.Fprint(w, `<LocationConstraint>eu-north-1</LocationConstraint>`)
			})
			b := openBucket(t, config.S3{ServerAddress: strings.TrimPrefix(address, "http://"), Insecure: true, BucketName: "caches", AccessKey: "a", SecretKey: "s"}, gitlab.Endpoint{})
			expect := func(want string) {
				t.Helper()
				signed, valid := signUpload(t, b, time.Hour)
				if _, region := scopeOf(signed); region != want || valid != time.Hour {
					t.Errorf("signed in %s for %s, want %s", region, valid, want)
				}
			}
			expect("us-east-1")
			repaired.Store(true)
			expect("us-east-1")
			b.signer.(*s3).region.fetched = time.Now().Add(-time.Minute)
			expect("eu-north-1")
		})
	}
}
