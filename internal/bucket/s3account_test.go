package bucket

import (
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/test/moto"
)

func accountOf(t *testing.T, settings config.S3) *s3Account {
	return newS3Account(settings, trusting(t).Transport.(*http.Transport))
}

func TestTheManagersRegionIsAGuessOnlyOnAmazon(t *testing.T) {
	moto.Isolate(t)
	t.Setenv("AWS_REGION", "eu-west-3")
	for address, want := range map[string]string{"": "eu-west-3", "s3.amazonaws.com": "eu-west-3", "minio.example.com": "us-east-1"} {
		if got := accountOf(t, config.S3{ServerAddress: address}).likelyRegion(t.Context()); got != want {
			t.Errorf("%q: got %s, want %s", address, got, want)
		}
	}
}

func TestARewrittenCredentialsFileIsReadAgain(t *testing.T) {
	moto.Isolate(t)
	b := openBucket(t, keyless, gitlab.Endpoint{})
	for _, want := range []string{"first", "second"} {
		must(t, os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), []byte("[default]\naws_secret_access_key = s\naws_access_key_id = "+want), 0o600))
		signed, _ := signUpload(t, b, time.Hour)
		if key, _ := scopeOf(signed); key != want {
			t.Errorf("signed by %s, want %s", key, want)
		}
		b.signer.(*s3).signing.fetched = time.Now().Add(-time.Minute)
	}
}

func TestARaisedMaximumIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit sessionLimit
		expect := func(longest, want time.Duration) {
			t.Helper()
			keys, err := limit.request(time.Now().Add(5*time.Hour), func(length time.Duration) (aws.Credentials, error) {
				if length > longest {
					return aws.Credentials{}, &smithy.GenericAPIError{Message: "The requested DurationSeconds exceeds the 1 hour session limit for roles assumed by role chaining."}
				}
				return aws.Credentials{Expires: time.Now().Add(length)}, nil
			})
			if got := time.Until(keys.Expires); err != nil || got != want {
				t.Errorf("got %s, %v, want %s", got, err, want)
			}
		}
		expect(time.Hour, time.Hour)
		expect(4*time.Hour, time.Hour)
		time.Sleep(limitTTL + time.Second)
		expect(4*time.Hour, 4*time.Hour)
	})
}
