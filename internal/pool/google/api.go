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
	computeURL = "https://compute.googleapis.com/compute/v1"
	scope      = "https://www.googleapis.com/auth/compute"
	maxAnswer  = 32 << 20
)

// api is Compute Engine's, below one project.
type api struct {
	client *http.Client
	url    string
}

// authorizedClient finds credentials where Google's tools do, unless a file is named.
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

// refusal is an answer other than 200.
type refusal struct {
	code    int
	message string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("Compute Engine answers %d: %s", r.code, r.message)
}

// call sends no body if that is nil.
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
	decoder := json.NewDecoder(io.LimitReader(response.Body, maxAnswer))
	if response.StatusCode != http.StatusOK {
		var said struct{ Error struct{ Message string } }
		_ = decoder.Decode(&said) // a proxy's page has no message
		return answer, &refusal{code: response.StatusCode, message: cmp.Or(said.Error.Message, http.StatusText(response.StatusCode))}
	}
	err = decoder.Decode(&answer)
	return answer, err
}

type failures struct {
	Errors []struct{ Code, Message string }
}

func (f failures) first() error {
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
	// LastAttempt is the only word of a quota or a lack of stock: the group accepts any size, and keeps trying.
	LastAttempt struct{ Errors failures }
}

// isPending is true of a member that the group is to make, or to make anew.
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

type creation struct {
	Instances []named `json:"instances"`
}

type named struct {
	Name string `json:"name"`
}

type deletion struct {
	Instances []string `json:"instances"`
	// SkipInvalid passes over machines that are going or gone, which would otherwise fail the whole request.
	SkipInvalid bool `json:"skipInstancesOnValidationError"`
}
