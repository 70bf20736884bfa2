package planner

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// These are in the form that GitLab sends, with a variable wherever one may be.
const (
	secretInAWS = `"aws_secrets_manager": {"secret_id": "$NAME", "version_stage": "$VERSION", "field": "$FIELD",
		"server": {"region": "$REGION", "role_arn": "$ROLE", "role_session_name": null, "jwt": "$TOKEN"}}`
	secretInGoogle = `"gcp_secret_manager": {"name": "$NAME", "version": "$VERSION", "server": {"project_number": "$PROJECT", "jwt": "$TOKEN",
		"workload_identity_federation_pool_id": "$POOL", "workload_identity_federation_provider_id": "ci"}}`
	secretInAzure = `"azure_key_vault": {"name": "$NAME", "version": "$VERSION", "server": {"url": "$URL", "tenant_id": "$TENANT", "client_id": "app", "jwt": "$TOKEN"}}`
)

// sourceOf returns where the secret with those members is. The variables win over a set with which each provider's secret is valid.
func sourceOf(t *testing.T, members string, variables ...string) (SecretSource, error) {
	t.Helper()
	in := ordinaryInput(withVariables("NAME=db", "TOKEN=PRIVATE", "REGION=eu-west-1", "ROLE=role", "PROJECT=1234", "POOL=gitlab",
		"URL=https://example.vault.azure.net", "TENANT=tenant", "CI_JOB_ID=7", "CI_PROJECT_ID=3", "CI_SERVER_HOST=gitlab.test"), withVariables(variables...))
	if err := json.Unmarshal([]byte(`{"PASSWORD": {`+members+`}}`), &in.Payload.Secrets); err != nil {
		t.Fatal(err)
	}
	requests, err := SecretRequests(in)
	if err != nil {
		return nil, err
	}
	return requests[0].Source, nil
}

func TestWhereACloudsSecretIs(t *testing.T) {
	role := AWSLogin{Region: "eu-west-1", Role: "role", SessionName: "7-3-gitlab.test", IDToken: "PRIVATE"}
	pool := GoogleLogin{Provider: "projects/1234/locations/global/workloadIdentityPools/gitlab/providers/ci", IDToken: "PRIVATE"}
	application := func(scope string) AzureLogin { return AzureLogin{"tenant", "app", scope, "PRIVATE"} }
	for name, c := range map[string]struct {
		members   string
		variables []string
		want      SecretSource
	}{
		"AWS, with a role": {
			secretInAWS, []string{"VERSION=AWSPREVIOUS", "FIELD=user"},
			AWSSecret{Login: role, ID: "db", VersionStage: "AWSPREVIOUS", Field: "user"},
		},
		"AWS, as the manager and in its region": {
			secretInAWS, []string{"ROLE=", "TOKEN=", "REGION="},
			AWSSecret{Login: AWSLogin{SessionName: role.SessionName}, ID: "db"},
		},
		"AWS, where a secret's own settings win and a session's name is cut": {
			`"aws_secrets_manager": {"secret_id": "db", "version_id": "v", "region": "us-gov-west-1", "role_arn": "own", "role_session_name": "$LONG",
				"server": {"region": "eu-west-1", "role_arn": "role", "role_session_name": "server", "jwt": "$TOKEN"}}`,
			[]string{"LONG=" + strings.Repeat("x", 65)},
			AWSSecret{Login: AWSLogin{"us-gov-west-1", "own", strings.Repeat("x", 64), "PRIVATE"}, ID: "db", VersionID: "v"},
		},
		"Google, the latest version": {secretInGoogle, nil, GoogleSecret{pool, "projects/1234/secrets/db/versions/latest"}},
		"Google, in another project": {
			secretInGoogle, []string{"NAME=projects/example.com:other/secrets/DB_1", "VERSION=2"},
			GoogleSecret{pool, "projects/example.com:other/secrets/DB_1/versions/2"},
		},
		"Azure": {secretInAzure, nil, AzureSecret{application("https://vault.azure.net/.default"), "example.vault.azure.net", "db", ""}},
		"Azure, in a national cloud": {
			secretInAzure, []string{"URL=https://example.Vault.azure.cn:443/", "VERSION=4387e9f3"},
			AzureSecret{application("https://vault.azure.cn/.default"), "example.Vault.azure.cn:443", "db", "4387e9f3"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := sourceOf(t, c.members, c.variables...)
			if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
				t.Error(err, diff)
			}
		})
	}
}

func TestASecretOfAnUnknownProviderIsUnsupported(t *testing.T) {
	_, err := sourceOf(t, `"akeyless": {}`)
	failure := job.AsFailure(err)
	if failure.Reason != gitlab.Unsupported || !strings.Contains(failure.Message, "PASSWORD cannot be fetched: its provider is none of") {
		t.Errorf("got %#v", failure)
	}
}

func TestAWrongSecretIsRefusedBeforeAnyCall(t *testing.T) {
	for _, c := range []struct{ members, variable, want string }{
		{secretInAWS, "NAME=", "`secret_id` is empty"},
		{secretInAWS, "ROLE=", "set the variable AWS_ROLE_ARN"},
		{secretInAWS, "TOKEN=", "ID token is empty"},
		{secretInAWS, "REGION=Ireland", `region is "Ireland"`},
		{secretInAWS, "REGION=eu-west-1.example.com/", "expected one such as eu-west-1"},
		{secretInAWS, "REGION=s3-us-west-2", "expected one such as eu-west-1"},
		{secretInAWS, "FIELD=" + strings.Repeat("x", maxPath), "limit of 4 KiB"},
		{secretInGoogle, "PROJECT=", "GCP_PROJECT_NUMBER is empty"},
		{secretInGoogle, "POOL=locations/global", `POOL_ID is "locations/global"`},
		{secretInGoogle, "NAME=projects/1/secrets/db/versions/2", "`name` is \"db/versions/2\""},
		{secretInGoogle, "NAME=projects//secrets/db", "project in its `name` is empty"},
		{secretInGoogle, "VERSION=..", "`version` is \"..\""},
		{secretInGoogle, "TOKEN=", "ID token is empty"},
		{secretInGoogle, "NAME=" + strings.Repeat("x", maxPath), "limit of 4 KiB"},
		{secretInAzure, "URL=", "AZURE_KEY_VAULT_SERVER_URL"},
		{secretInAzure, "URL=http://user:PRIVATE@example.vault.azure.net", "AZURE_KEY_VAULT_SERVER_URL"},
		{secretInAzure, "URL=https://example", "AZURE_KEY_VAULT_SERVER_URL"},
		{secretInAzure, "URL=https://example.vault.azure.net/secrets/db", "AZURE_KEY_VAULT_SERVER_URL"},
		{secretInAzure, "TENANT=", "AZURE_TENANT_ID is empty"},
		{secretInAzure, "NAME=db?x", "`name` is \"db?x\""},
		{secretInAzure, "TOKEN=", "ID token is empty"},
		{secretInAzure, "NAME=" + strings.Repeat("x", maxPath), "limit of 4 KiB"},
	} {
		_, err := sourceOf(t, c.members, c.variable)
		failure := job.AsFailure(err)
		if failure.Reason != gitlab.ConfigurationError || !strings.Contains(failure.Message, c.want) || strings.Contains(failure.Message, "PRIVATE") {
			t.Errorf("with %.60s: got %v, want %q", c.variable, err, c.want)
		}
	}
}

func TestASecretIsMaskedWithoutItsFinalNewlineToo(t *testing.T) {
	for _, stored := range []string{"correct-horse", "correct-horse\n", "correct-horse\r\n"} {
		plan := mustBuild(t, func(in *Input) {
			in.Secrets = []gitlab.Variable{{Key: "PASSWORD", Value: stored, Masked: true, Raw: true, File: true}}
		})
		if got := plan.Record.Mask("user:correct-horse@db"); got != "user:[MASKED]@db" {
			t.Errorf("stored as %q: got %s", stored, got)
		}
	}
}
