package clouds

import (
	"fmt"
	"html"
	"net/http"
	"strings"
	"testing"

	"github.com/berth-ci/berth/test/moto"
	"github.com/berth-ci/berth/test/rig"
)

func TestCachesOnMoto(t *testing.T) {
	t.Parallel()
	const role = "arn:aws:iam::123456789012:role/cache"
	const keys = "aws_access_key_id = moto\naws_secret_access_key = moto\n"
	amazon := moto.Start(t)
	// moto picks the service by the scope of a signature, which it does not check.
	asS3 := http.Header{"Authorization": {"AWS4-HMAC-SHA256 Credential=moto/20300101/eu-west-1/s3/aws4_request"}, "Content-Type": {"application/xml"}}

	for name, test := range map[string]struct {
		// files are below the manager's home.
		files      map[string]string
		env        []string
		setting    string
		size, etag string
	}{
		"profile": {files: map[string]string{".aws/credentials": "[ci]\n" + keys}, env: []string{"AWS_PROFILE=ci"}, size: small},
		"profile-role": {
			files: map[string]string{".aws/credentials": "[ci]\n" + keys, ".aws/config": "[default]\nsource_profile = ci\nrole_arn = " + role},
			env:   []string{"AWS_ENDPOINT_URL_STS=" + amazon}, size: small,
		},
		"irsa": {
			files: map[string]string{"token": "projected"},
			env:   []string{"AWS_ENDPOINT_URL_STS=" + amazon, "AWS_ROLE_ARN=" + role, "AWS_WEB_IDENTITY_TOKEN_FILE=token"}, size: small,
		},
		// STS is found at ServerAddress.
		"role-arn": {setting: fmt.Sprintf("AccessKey = 'moto'\nSecretKey = 'moto'\nRoleARN = %q", role), size: large, etag: `-2"</ETag>`},
	} {
		t.Run(name, func(t *testing.T) {
			bucket := amazon + "/" + name
			call(t, http.DefaultClient, http.MethodPut, bucket, asS3, "<CreateBucketConfiguration><LocationConstraint>eu-west-1</LocationConstraint></CreateBucketConfiguration>")
			r := newRig(t)
			for name, text := range test.files {
				writeFile(t, r.Dir, name, text)
			}
			// Even a build that ignores the switch finds no instance's role.
			r.Env = append([]string{"AWS_EC2_METADATA_DISABLED=true", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + r.GitLab.URL()}, test.env...)
			config := rig.Config{Tail: fmt.Sprintf("[runners.cache]\nType = 's3'\n[runners.cache.s3]\nServerAddress = %q\nInsecure = true\nBucketName = %q\n%s",
				strings.TrimPrefix(amazon, "http://"), name, test.setting)}
			r.Start(config)
			expectRoundTrip(r, "deps/a b+ü", test.size)

			if output, passed := r.Berth(config, "check", "--live"); !passed || !strings.Contains(output, "stores and returns an object") {
				t.Errorf("the check says:\n%s", output)
			}
			listing := html.UnescapeString(call(t, http.DefaultClient, http.MethodGet, bucket+"?list-type=2", asS3, ""))
			if strings.Count(listing, "<Key>") != 1 || !strings.Contains(listing, "/deps/a b+ü</Key>") || !strings.Contains(listing, test.etag) {
				t.Errorf("the bucket holds:\n%s", listing)
			}
		})
	}
}
