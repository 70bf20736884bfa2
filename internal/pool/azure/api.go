package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/berth-ci/berth/internal/version"
)

const (
	publicEndpoint = "https://management.azure.com"
	computeVersion = "api-version=2024-07-01"
	// networkVersion is the one that Azure specifies for a scale set's network interfaces and public addresses.
	networkVersion = "api-version=2018-10-01"
)

// api is a client for one scale set in Azure Resource Manager.
// It is Microsoft's pipeline without the generated clients, which are very large for six calls.
type api struct {
	pipeline runtime.Pipeline
	// url is the scale set's.
	url string
}

func newPipeline(endpoint string, credential azcore.TokenCredential, transport policy.Transporter) runtime.Pipeline {
	policies := runtime.PipelineOptions{
		PerCall:  []policy.Policy{newThrottle()},
		PerRetry: []policy.Policy{runtime.NewBearerTokenPolicy(credential, []string{endpoint + "/.default"}, nil)},
	}
	// The default statuses without 429, which is the throttle's.
	retried := []int{http.StatusRequestTimeout, http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}
	return runtime.NewPipeline("berth", version.Release, policies, &policy.ClientOptions{Transport: transport, Retry: policy.RetryOptions{StatusCodes: retried}})
}

// send makes a request, and fails unless Azure accepts it.
func (a api) send(request *policy.Request) (*http.Response, error) {
	request.Raw().Header.Set("Accept", "application/json")
	response, err := a.pipeline.Do(request)
	if err != nil {
		return nil, err
	}
	if !runtime.HasStatusCode(response, http.StatusOK, http.StatusAccepted) {
		return nil, errorOf(response)
	}
	return response, nil
}

// get reads one resource or page.
func get[Resource any](ctx context.Context, a api, url string) (resource Resource, err error) {
	request, err := runtime.NewRequest(ctx, http.MethodGet, url)
	if err != nil {
		return resource, err
	}
	response, err := a.send(request)
	if err != nil {
		return resource, err
	}
	defer response.Body.Close()
	err = runtime.UnmarshalAsJSON(response, &resource)
	return resource, err
}

type page[Item any] struct {
	Value    []Item
	NextLink string
}

// getAll reads every page of a list. A page may be empty and still have another after it.
func getAll[Item any](ctx context.Context, a api, url string) (items []Item, err error) {
	for url != "" {
		current, err := get[page[Item]](ctx, a, url)
		if err != nil {
			return nil, err
		}
		if current.Value == nil { // it must not pass for an empty scale set, or every job would be failed
			return nil, errors.New("the response from Azure is not a list")
		}
		items = append(items, current.Value...)
		url = current.NextLink
	}
	return items, nil
}

// apiError is a request that Azure has refused, or an operation that has failed.
type apiError struct {
	status                int
	Code, Message, Target string
	Details               []apiError
}

// errorOf reads the error in a response. The library's own has the whole response, on many lines.
func errorOf(response *http.Response) *apiError {
	var body struct{ Error apiError }
	text, _ := runtime.Payload(response)
	_ = json.Unmarshal(text, &body) // a proxy's page has only its status
	body.Error.status = response.StatusCode
	body.Error.Code = cmp.Or(body.Error.Code, response.Status)
	return &body.Error
}

// Error has the first detail too, since the message of an operation on several machines only refers to its details.
func (e *apiError) Error() string {
	text := strings.TrimSuffix(fmt.Sprintf("Azure answers %s: %s", e.Code, e.Message), ": ")
	if len(e.Details) > 0 {
		text += fmt.Sprintf(" (%s: %s)", e.Details[0].Code, e.Details[0].Message)
	}
	return text
}

// asAPIError returns the apiError in err, or the zero value.
func asAPIError(err error) apiError {
	if found, ok := errors.AsType[*apiError](err); ok {
		return *found
	}
	return apiError{}
}
