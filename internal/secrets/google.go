package secrets

import (
	"context"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/url"

	"github.com/berth-ci/berth/internal/job/planner"
)

// google reads from Google's Secret Manager, with the job's ID token. It never uses the manager's own identity.
type google struct {
	client *http.Client
	tokens tokens[planner.GoogleLogin]
}

func newGoogle(client *http.Client) *google {
	return &google{client: client, tokens: tokens[planner.GoogleLogin]{}}
}

func (g *google) read(ctx context.Context, secret planner.GoogleSecret) (string, error) {
	server, err := cloudEndpoint("CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER", "https://secretmanager.googleapis.com/")
	if err != nil {
		return "", err
	}
	token, err := g.tokens.get(ctx, secret.Login, g.logIn)
	if err != nil {
		return "", err
	}
	var found struct {
		Payload *struct {
			Data     []byte  `json:"data"`
			Checksum *uint32 `json:"dataCrc32c,string"`
		} `json:"payload"`
	}
	if err := send(ctx, g.client, getWithAccessToken(server.JoinPath("v1", secret.Version+":access"), token), &found); err != nil {
		return "", orMissing(secret.Version, err)
	}
	payload := found.Payload
	switch {
	case payload == nil:
		return "", fmt.Errorf("the value of %s: %w", secret.Version, errMissing)
	case payload.Checksum != nil && *payload.Checksum != crc32.Checksum(payload.Data, crc32.MakeTable(crc32.Castagnoli)):
		return "", transientError{fmt.Errorf("the value of %s does not match its checksum", secret.Version)}
	}
	return string(payload.Data), nil
}

// logIn exchanges the ID token at Google's Security Token Service, as RFC 8693 describes.
func (g *google) logIn(ctx context.Context, login planner.GoogleLogin) (string, error) {
	server, err := cloudEndpoint("CLOUDSDK_API_ENDPOINT_OVERRIDES_STS", "https://sts.googleapis.com/")
	if err != nil {
		return "", err
	}
	return requestAccessToken(ctx, g.client, server.JoinPath("v1", "token"), url.Values{
		"grant_type":           {"urn:ietf:params:oauth:grant-type:token-exchange"},
		"audience":             {"//iam.googleapis.com/" + login.Provider},
		"scope":                {"https://www.googleapis.com/auth/cloud-platform"},
		"requested_token_type": {"urn:ietf:params:oauth:token-type:access_token"},
		"subject_token_type":   {"urn:ietf:params:oauth:token-type:id_token"},
		"subject_token":        {login.IDToken},
	}, login.IDToken)
}
