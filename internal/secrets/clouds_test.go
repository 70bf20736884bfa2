package secrets

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/internal/secrets/secretstest"
	"github.com/berth-ci/berth/test/moto"
)

func setenv(t *testing.T, assignments ...string) {
	for _, each := range assignments {
		name, value, _ := strings.Cut(each, "=")
		t.Setenv(name, value)
	}
}

func inGoogle(name, idToken string) planner.SecretSource {
	return planner.GoogleSecret{
		Login:   planner.GoogleLogin{Provider: "projects/1234/locations/global/workloadIdentityPools/gitlab/providers/ci", IDToken: idToken},
		Version: "projects/1234/secrets/" + name + "/versions/latest",
	}
}

func inAzure(server, name, idToken string) planner.SecretSource {
	return planner.AzureSecret{
		Login: planner.AzureLogin{Tenant: "tenant", Client: "application", Scope: "https://0.0.1/.default", IDToken: idToken},
		Host:  strings.TrimPrefix(server, "https://"), Name: name,
	}
}

// outcome fetches one secret, and returns its value, or else the failure's reason and message. No failure may quote a credential or a value.
func outcome(t *testing.T, ca string, request planner.SecretRequest) string {
	t.Helper()
	request.Variable.Key = "PASSWORD"
	found, err := Fetch(t.Context(), gitlab.Endpoint{CA: ca}, []planner.SecretRequest{request})
	if err == nil {
		return "value=" + found[0].Value + "."
	}
	failure := job.AsFailure(err)
	if text := failure.Message; !strings.Contains(text, "PASSWORD") || strings.Contains(text, "PRIVATE") || strings.Contains(text, secretstest.AccessToken) {
		t.Errorf("the failure must name the secret, and nothing private: %s", text)
	}
	return fmt.Sprintf("%s: %s", failure.Reason, failure.Message)
}

func expectParts(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q lacks %q", got, part)
		}
	}
}

const byJob, byServer, byRunner = string(gitlab.ConfigurationError), string(gitlab.DependencyFailure), string(gitlab.SystemFailure)

func TestGoogleAndAzure(t *testing.T) {
	clouds := secretstest.Start(t, map[string][]string{"text": {"old", "ü\n$x"}, "empty": {""}, "nul": {"PRIVATE\x00"}, "binary": {"PRIVATE\xff"}})
	setenv(t, clouds.Env()...)
	for cloud, source := range map[string]func(name, idToken string) planner.SecretSource{
		"Google": inGoogle,
		"Azure":  func(name, idToken string) planner.SecretSource { return inAzure(clouds.URL, name, idToken) },
	} {
		for name, c := range map[string]struct {
			secret, idToken string
			optional, file  bool
			want            []string
		}{
			"the latest value":             {secret: "text", want: []string{"value=ü\n$x."}},
			"an empty value":               {secret: "empty", want: []string{"value=."}},
			"a missing secret":             {secret: "absent", want: []string{byJob, "absent", "does not exist"}},
			"a missing optional secret":    {secret: "absent", optional: true, want: []string{"value=."}},
			"a forbidden optional secret":  {secret: "forbidden", optional: true, want: []string{byJob, `answered 403 "`}},
			"an ID token that is refused":  {secret: "text", idToken: "PRIVATE", want: []string{byJob, "logging in", "the token [MASKED] is not trusted"}},
			"a NUL byte in a variable":     {secret: "nul", want: []string{byJob, "remove `file: false`"}},
			"a NUL byte in a file is kept": {secret: "nul", file: true, want: []string{"value=PRIVATE\x00."}},
		} {
			t.Run(cloud+"/"+name, func(t *testing.T) {
				request := planner.SecretRequest{Source: source(c.secret, cmp.Or(c.idToken, secretstest.IDToken)), Optional: c.optional}
				request.Variable.File = c.file
				expectParts(t, outcome(t, clouds.CA(), request), c.want...)
			})
		}
		t.Run(cloud+"/a job logs in once, and never with another job's token", func(t *testing.T) {
			before := clouds.Logins.Load()
			request := planner.SecretRequest{Source: source("text", secretstest.IDToken)}
			for range 2 {
				_, err := Fetch(t.Context(), gitlab.Endpoint{CA: clouds.CA()}, []planner.SecretRequest{request, request, request})
				must(t, err)
			}
			if logins := clouds.Logins.Load() - before; logins != 2 {
				t.Errorf("two jobs logged in %d times", logins)
			}
		})
	}
	binary := planner.SecretRequest{Source: inGoogle("binary", secretstest.IDToken)}
	expectParts(t, outcome(t, clouds.CA(), binary), byJob, "store it in base64")
	t.Setenv("VAULT_CACERT", "absent")
	expectParts(t, outcome(t, clouds.CA(), planner.SecretRequest{Source: inGoogle("text", secretstest.IDToken)}), "value=")
	t.Setenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_STS", "127.0.0.1")
	expectParts(t, outcome(t, clouds.CA(), binary), byRunner, "OVERRIDES_STS is not an HTTPS URL")
}

// reply is what a scripted server answers.
type reply struct {
	status int
	body   string
}

// startScripted starts a server that gives those replies in turn, and then repeats the last. It has the certificate of secretstest's.
func startScripted(t *testing.T, replies []reply) (address string, calls *atomic.Int32) {
	calls = new(atomic.Int32)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		next := replies[min(int(calls.Add(1)), len(replies))-1]
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(next.status)
		fmt.Fprint(w, next.body)
	}))
	t.Cleanup(server.Close)
	return server.URL, calls
}

func TestAStoreThatMisbehaves(t *testing.T) {
	clouds := secretstest.Start(t, nil)
	setenv(t, clouds.Env()...)
	// 3808858755 is the check value of CRC-32C, which is that of "123456789".
	sound := reply{200, `{"payload": {"data": "MTIzNDU2Nzg5", "dataCrc32c": "3808858755"}}`}
	damaged := reply{200, `{"payload": {"data": "MTIzNDU2Nzg4", "dataCrc32c": "3808858755"}}`}
	for name, c := range map[string]struct {
		replies []reply
		calls   int32
		want    []string
	}{
		"it throttles once":     {[]reply{{429, ""}, sound}, 2, []string{"value=123456789."}},
		"it damages one answer": {[]reply{damaged, sound}, 2, []string{"value=123456789."}},
		"it stays down":         {[]reply{{503, "<html>PRIVATE"}}, 3, []string{byServer, "answered 503"}},
		"it redirects":          {[]reply{{307, ""}}, 1, []string{byJob, "answered 307"}},
		"it sends a page":       {[]reply{{200, "PRIVATE"}}, 1, []string{byJob, "not the JSON"}},
		"it sends no payload":   {[]reply{{200, `{"other": "PRIVATE"}`}}, 1, []string{byJob, "does not exist"}},
		"it sends too much":     {[]reply{{200, strings.Repeat(" ", maxResponseSize+1)}}, 1, []string{byJob, "limit of 4 MiB"}},
		"it quotes the token":   {[]reply{{401, `{"error": {"message": "bad ` + secretstest.AccessToken + `"}}`}}, 1, []string{byJob, "bad [MASKED]"}},
	} {
		t.Run(name, func(t *testing.T) {
			address, calls := startScripted(t, c.replies)
			t.Setenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER", address)
			expectParts(t, outcome(t, clouds.CA(), planner.SecretRequest{Source: inGoogle("text", secretstest.IDToken)}), c.want...)
			if calls.Load() != c.calls {
				t.Errorf("it was called %d times, want %d", calls.Load(), c.calls)
			}
		})
	}
}

// These are the failures that moto does not have. test/clouds has the rest.
func TestFailuresOnAWS(t *testing.T) {
	ca := secretstest.Start(t, nil).CA()
	fromSTS := func(code, message string) reply {
		return reply{400, "<ErrorResponse><Error><Type>Sender</Type><Code>" + code + "</Code><Message>" + message + "</Message></Error></ErrorResponse>"}
	}
	own := planner.AWSLogin{Region: "eu-west-1"}
	role := planner.AWSLogin{Region: "eu-west-1", Role: "arn:aws:iam::123456789012:role/ci", SessionName: "job", IDToken: "PRIVATE"}
	keys := []string{"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=PRIVATE"}
	profile := filepath.Join(t.TempDir(), "config")
	must(t, os.WriteFile(profile, []byte("[default]\ncredential_process = echo PRIVATE\n"), 0o600))
	for name, c := range map[string]struct {
		login   planner.AWSLogin
		env     []string
		replies []reply
		calls   int32
		want    []string
	}{
		"no permission": {
			own, keys, []reply{{400, `{"__type": "AccessDeniedException", "Message": "not authorized"}`}}, 1,
			[]string{byJob, `Secrets Manager answered 400 "AccessDeniedException: not authorized"`},
		},
		"throttling":                {own, keys, []reply{{400, `{"__type": "ThrottlingException"}`}, {200, `{"SecretString": "late"}`}}, 2, []string{"value=late."}},
		"an answer that is no JSON": {own, keys, []reply{{200, `{"SecretString": PRIVATE}`}}, 1, []string{byJob}},
		"a refused role does not fall back to the runner's keys": {
			role, keys, []reply{fromSTS("InvalidIdentityToken", "bad PRIVATE")}, 1, []string{byJob, "assuming the role " + role.Role, "InvalidIdentityToken: bad [MASKED]"},
		},
		"STS cannot reach GitLab":    {role, nil, []reply{fromSTS("IDPCommunicationError", "timed out")}, 3, []string{byServer, "timed out"}},
		"no region":                  {planner.AWSLogin{}, keys, nil, 0, []string{byJob, "AWS_REGION"}},
		"no credentials":             {own, nil, nil, 0, []string{byRunner, "no AWS_ROLE_ARN"}},
		"a wrong credential_process": {own, []string{"AWS_CONFIG_FILE=" + profile}, nil, 0, []string{byRunner, "credential_process"}},
		"a missing profile":          {own, []string{"AWS_PROFILE=absent"}, nil, 0, []string{byRunner, "absent"}},
	} {
		t.Run(name, func(t *testing.T) {
			address, calls := startScripted(t, c.replies)
			moto.Isolate(t)
			setenv(t, append(c.env, "AWS_ENDPOINT_URL="+address, "AWS_EC2_METADATA_SERVICE_ENDPOINT="+address)...)
			expectParts(t, outcome(t, ca, planner.SecretRequest{Source: planner.AWSSecret{Login: c.login, ID: "db"}}), c.want...)
			if calls.Load() != c.calls {
				t.Errorf("AWS was called %d times, want %d", calls.Load(), c.calls)
			}
		})
	}
}
