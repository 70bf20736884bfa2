package google

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"golang.org/x/oauth2"
	oauth2google "golang.org/x/oauth2/google"

	"github.com/berth-ci/berth/internal/pool"
	"github.com/berth-ci/berth/internal/textfile"
)

// Google's own client would add gRPC and a quarter to the program's size, for a few calls.
const (
	computeURL  = "https://compute.googleapis.com/compute/v1"
	scope       = "https://www.googleapis.com/auth/compute"
	maxResponse = 32 << 20
)

// api is a client for Compute Engine's API, within one project.
type api struct {
	client *http.Client
	url    string
}

// authorizedClient returns a client with the credentials in that file, or with no file those that Google's tools would find.
func authorizedClient(ctx context.Context, file string) (*http.Client, error) {
	if file == "" {
		client, err := oauth2google.DefaultClient(ctx, scope)
		if err != nil {
			return nil, fmt.Errorf("finding Google's credentials, which plugin_config.credentials_file can name: %w", err)
		}
		return client, nil
	}
	credentials, err := readCredentials(ctx, file)
	if err != nil {
		return nil, fmt.Errorf("plugin_config.credentials_file: %w", err)
	}
	return oauth2.NewClient(ctx, credentials.TokenSource), nil
}

func readCredentials(ctx context.Context, file string) (*oauth2google.Credentials, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var kind struct{ Type oauth2google.CredentialsType }
	text = textfile.Decode(text)
	if json.Unmarshal(text, &kind) != nil {
		return nil, errors.New("it is not JSON")
	}
	return oauth2google.CredentialsFromJSONWithType(ctx, text, kind.Type, scope)
}

// statusError is a response with a status other than 200.
type statusError struct {
	code    int
	message string
}

func (r *statusError) Error() string {
	return fmt.Sprintf("Compute Engine answers %d: %s", r.code, r.message)
}

// call makes one request, and decodes its response. It sends no body if that is nil.
func call[Answer any](ctx context.Context, a api, method, path string, body any) (answer Answer, err error) {
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body) // this file's types always can be
	}
	request, err := http.NewRequestWithContext(ctx, method, a.url+"/"+path, bytes.NewReader(text))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := a.client.Do(request)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxResponse))
	if response.StatusCode != http.StatusOK {
		var reply struct{ Error struct{ Message string } }
		_ = decoder.Decode(&reply) // a proxy's page has no message
		return answer, &statusError{code: response.StatusCode, message: cmp.Or(reply.Error.Message, http.StatusText(response.StatusCode))}
	}
	err = decoder.Decode(&answer)
	return answer, err
}

// errorList is how the API reports the errors of an operation or of an attempt to create a machine.
type errorList struct {
	Errors []struct{ Code, Message string }
}

func (f errorList) first() error {
	if len(f.Errors) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", f.Errors[0].Code, f.Errors[0].Message)
}

type memberPage struct {
	ManagedInstances []member
	NextPageToken    string
}

type member struct {
	// Instance is a URL, which a member that is queued lacks, and ID a number.
	Name, Instance, ID, InstanceStatus, CurrentAction string
	// LastAttempt alone tells of a quota or a lack of stock: the group accepts any size, and keeps trying.
	LastAttempt struct{ Errors errorList }
}

// isPending reports whether the group is yet to create or recreate the member.
func (m member) isPending() bool {
	return m.InstanceStatus == "" && stateOf(m) != pool.StateDeleting
}

type instance struct {
	NetworkInterfaces []struct {
		NetworkIP     string
		AccessConfigs []struct{ NatIP string }
	}
	Metadata metadata
}

type metadata struct {
	Fingerprint string         `json:"fingerprint"`
	Items       []metadataItem `json:"items"`
}

type metadataItem struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

type createRequest struct {
	Instances []namedInstance `json:"instances"`
}

type namedInstance struct {
	Name string `json:"name"`
}

type deleteRequest struct {
	Instances []string `json:"instances"`
	// SkipInvalid passes over machines that are going or gone, which would otherwise fail the whole request.
	SkipInvalid bool `json:"skipInstancesOnValidationError"`
}
