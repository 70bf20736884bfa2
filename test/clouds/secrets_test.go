package clouds

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/secrets/secretstest"
	"github.com/berth-ci/berth/test/moto"
	"github.com/berth-ci/berth/test/rig"
)

// Every value that these tests store begins with "hush", which no log may hold. Scripts show a value in upper case.
const hush = "hush"

func expectRefusals(r *rig.Rig, causes map[string]string) {
	r.T.Helper()
	for provider, cause := range causes {
		r.Enqueue(secretstest.Job(r.T, `{"PASSWORD": {`+provider+`}}`, "echo unreachable")).Expect(rig.Want{
			State: gitlab.Failed, Reason: gitlab.ConfigurationError,
			Once: []string{"the secret PASSWORD", cause}, Lacks: []string{"unreachable", hush, secretstest.IDToken},
		})
	}
}

func expectNoSecretIn(t *testing.T, manager *rig.Manager) {
	t.Helper()
	for _, secret := range []string{hush, secretstest.IDToken, secretstest.AccessToken} {
		if strings.Contains(manager.Log(), secret) {
			t.Errorf("the manager logged %q", secret)
		}
	}
}

func TestSecretsOnMoto(t *testing.T) {
	t.Parallel()
	amazon := moto.Start(t)
	store := func(region, action, body string) {
		call(t, http.DefaultClient, http.MethodPost, amazon, http.Header{
			"Authorization": {"AWS4-HMAC-SHA256 Credential=moto/20300101/" + region + "/secretsmanager/aws4_request"},
			"Content-Type":  {"application/x-amz-json-1.1"},
			"X-Amz-Target":  {"secretsmanager." + action},
		}, body)
	}
	const firstVersion = "11111111-1111-1111-1111-111111111111"
	store("eu-west-1", "CreateSecret", `{"Name": "ci/db", "SecretString": "hush-first", "ClientRequestToken": "`+firstVersion+`"}`)
	store("eu-west-1", "PutSecretValue", `{"SecretId": "ci/db", "SecretString": "{\"password\": \"hush-$second\", \"port\": 54321000}"}`)
	store("eu-west-1", "CreateSecret", `{"Name": "binary", "SecretBinary": "aHVzaP8A"}`)
	store("us-east-2", "CreateSecret", `{"Name": "ci/db", "SecretString": "hush-ohio"}`)

	r := newRig(t)
	r.Env = []string{
		"AWS_ENDPOINT_URL=" + amazon, "AWS_ACCESS_KEY_ID=moto", "AWS_SECRET_ACCESS_KEY=moto",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + amazon,
	}
	manager := r.Start(rig.Config{})
	// moto's own account is 123456789012. It has the secrets, and so does the manager.
	inAccount := func(account, members string) string {
		return fmt.Sprintf(`"aws_secrets_manager": {%s, "server": {"region": "eu-west-1", "jwt": "$ID_TOKEN", "role_arn": "arn:aws:iam::%s:role/ci"}}`, members, account)
	}
	withRole := func(members string) string { return inAccount("123456789012", members) }
	asManager := `"aws_secrets_manager": {"secret_id": "ci/db", "field": "password", "server": {"region": "eu-west-1", "jwt": "$AWS_ID_TOKEN", "role_arn": null}}`

	r.Enqueue(secretstest.Job(t, `{
		"FILE": {`+withRole(`"secret_id": "ci/db", "field": "password"`)+`},
		"NUMBER": {"file": false, `+withRole(`"secret_id": "ci/db", "field": "port"`)+`},
		"BY_STAGE": {"file": false, `+withRole(`"secret_id": "ci/db", "version_stage": "AWSPREVIOUS"`)+`},
		"BY_ID": {"file": false, `+withRole(`"secret_id": "ci/db", "version_id": "`+firstVersion+`"`)+`},
		"REGION": {"file": false, `+withRole(`"secret_id": "ci/db", "region": "us-east-2"`)+`},
		"BINARY": {"file": false, `+withRole(`"secret_id": "binary"`)+`},
		"OWN": {"file": false, `+asManager+`}}`,
		`echo "plain=$(cat "$FILE") $NUMBER $OWN"`,
		`echo "$(cat "$FILE") $((NUMBER + 1)) $BY_STAGE $BY_ID $REGION $OWN" | tr a-z A-Z`,
		`echo "$BINARY" | base64 -d | od -An -tx1`,
	)).Expect(rig.Want{
		Lines: []string{"plain=[MASKED] [MASKED] [MASKED]", "HUSH-$SECOND 54321001 HUSH-FIRST HUSH-FIRST HUSH-OHIO HUSH-$SECOND"},
		Once:  []string{"68 75 73 68 ff 00"},
		Lacks: []string{hush},
	})
	expectRefusals(r, map[string]string{
		withRole(`"secret_id": "absent"`):                                     "absent in eu-west-1: it does not exist",
		withRole(`"secret_id": "ci/db", "version_stage": "AWSPENDING"`):       "the version AWSPENDING of ci/db",
		withRole(`"secret_id": "ci/db", "field": "user"`):                     `the field "user" of ci/db`,
		withRole(`"secret_id": "ci/db", "region": "us-east-2", "field": "a"`): "not a JSON object",
		withRole(`"secret_id": "ci/db", "region": "Ohio"`):                    `its region is "Ohio"`,
		// This shows that the role's keys are used, and not the manager's.
		inAccount("999999999999", `"secret_id": "ci/db"`): "it does not exist",
	})
	expectNoSecretIn(t, manager)
}

func TestSecretsFromGoogleAndAzure(t *testing.T) {
	t.Parallel()
	clouds := secretstest.Start(t, map[string][]string{"db": {"hush-old", "hush-$new"}, "key": {"hush-line-one\nhush-line-two\n"}})
	r := newRig(t)
	r.Env = clouds.Env()
	manager := r.Start(rig.Config{Runner: fmt.Sprintf("tls-ca-file = %q", writeFile(t, r.Dir, "ca.pem", clouds.CA()))})

	for _, provider := range []func(name, version string) string{secretstest.Google, clouds.Azure} {
		r.Enqueue(secretstest.Job(t,
			`{"KEY": {`+provider("key", "")+`}, "OLD": {"file": false, `+provider("db", "1")+`}, "NEW": {"file": false, `+provider("db", "")+`}}`,
			`echo "plain=$OLD $NEW"; cat "$KEY"`, `echo "$OLD $NEW $(tail -1 "$KEY")" | tr a-z A-Z`,
		)).Expect(rig.Want{Lines: []string{"plain=[MASKED] [MASKED]", "HUSH-OLD HUSH-$NEW HUSH-LINE-TWO"}, Lacks: []string{hush}})

		optional := secretstest.Job(t, `{"ABSENT": {`+provider("absent", "")+`}}`, `echo "found=$(cat "$ABSENT")."; test -f "$ABSENT"`)
		optional.Variables = append(optional.Variables, gitlab.Variable{Key: "FF_SECRET_RESOLVING_FAILS_IF_MISSING", Value: "false"})
		r.Enqueue(optional).Expect(rig.Want{Lines: []string{"found=."}})

		expectRefusals(r, map[string]string{
			provider("db", "3"):       "it does not exist",
			provider("forbidden", ""): "answered 403",
			provider("../db", ""):     "expected a name",
			strings.Replace(provider("db", ""), "$ID_TOKEN", "$UNSET", 1):     "its ID token is empty",
			strings.Replace(provider("db", ""), "$ID_TOKEN", "hush-token", 1): "is not trusted",
		})
	}
	r.Enqueue(secretstest.Job(t, `{"SHARED": {`+secretstest.Google("projects/shared-project/secrets/db", "latest")+`}}`, `tr a-z A-Z <"$SHARED"`)).
		Expect(rig.Want{Once: []string{"HUSH-$NEW"}})
	expectNoSecretIn(t, manager)
}
