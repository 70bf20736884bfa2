package kubefake

import (
	"io"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Request is one call to the server, in the terms of an RBAC rule.
type Request struct {
	// Verb is one of get, list, watch, create, update, patch and delete.
	Verb string
	// Resource includes any subresource, as in "pods/log".
	Resource        string
	Namespace, Name string
	DryRun          bool
	// Token is the bearer token, or empty.
	Token string

	query     url.Values
	body      []byte
	patchType types.PatchType
}

// String returns the verb and the resource, as in "create pods", followed by " (dry run)" for a dry run.
func (r Request) String() string {
	if r.DryRun {
		return r.Verb + " " + r.Resource + " (dry run)"
	}
	return r.Verb + " " + r.Resource
}

func (r Request) key() key { return key{r.Resource, r.Namespace, r.Name} }

// parseRequest reads a path of the form /api/v1 or /apis/GROUP/v1, then [/namespaces/NS]/RESOURCE[/NAME[/SUBRESOURCE]].
func parseRequest(request *http.Request) (Request, error) {
	query := request.URL.Query()
	r := Request{
		DryRun: query.Has("dryRun"),
		Token:  strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "),
		query:  query,

		patchType: types.PatchType(request.Header.Get("Content-Type")),
	}
	_, path, _ := strings.Cut(request.URL.Path, "/v1/")
	parts := strings.Split(path, "/")
	if parts[0] == "namespaces" && len(parts) > 2 {
		r.Namespace = parts[1]
		parts = parts[2:]
	}
	r.Resource = parts[0]
	if len(parts) > 1 {
		r.Name = parts[1]
	}
	if len(parts) > 2 {
		r.Resource += "/" + parts[2]
	}

	switch {
	case request.Method == http.MethodPost:
		r.Verb = "create"
	case request.Method == http.MethodPut:
		r.Verb = "update"
	case request.Method != http.MethodGet || r.Name != "":
		r.Verb = strings.ToLower(request.Method)
	case query.Get("watch") == "true":
		r.Verb = "watch"
	default:
		r.Verb = "list"
	}

	if request.Body == nil {
		return r, nil
	}
	defer request.Body.Close()
	var err error
	r.body, err = io.ReadAll(request.Body)
	return r, err
}
