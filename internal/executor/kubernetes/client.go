package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/berth-ci/berth/internal/version"
)

// callTimeout bounds each request but a watch.
const callTimeout = 30 * time.Second

// scheme holds the groups in use. The full clientset would cost every manager memory for the other fifty.
var scheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(corev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme),
		policyv1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme), appsv1.AddToScheme(scheme), schedulingv1.AddToScheme(scheme)))
	return scheme
})

// client makes Calls in one namespace. It never retries.
type client struct {
	host, namespace string
	groups          map[string]*rest.RESTClient
	throttle        *throttle
	requests        *prometheus.CounterVec
}

func newClient(config *rest.Config, namespace string, throttle *throttle, requests *prometheus.CounterVec) (*client, error) {
	config.UserAgent = "berth/" + version.String()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme()).WithoutConversion()
	config.QPS = -1 // the throttle is shared with other clients
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &client{
		host:      config.Host,
		namespace: namespace,
		groups:    map[string]*rest.RESTClient{},
		throttle:  throttle,
		requests:  requests,
	}
	for _, group := range []*schema.GroupVersion{
		&corev1.SchemeGroupVersion, &coordinationv1.SchemeGroupVersion, &policyv1.SchemeGroupVersion, &authorizationv1.SchemeGroupVersion,
		&appsv1.SchemeGroupVersion, &schedulingv1.SchemeGroupVersion,
	} {
		config.GroupVersion = group
		config.APIPath = "/apis"
		if group.Group == "" {
			config.APIPath = "/api"
		}
		if c.groups[group.Group], err = rest.RESTClientForConfigAndClient(config, connection); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// inNamespace returns a copy of the client for another namespace, or for all of them if that is empty.
func (c *client) inNamespace(namespace string) *client {
	moved := *c
	moved.namespace = namespace
	return &moved
}

// request is one use of a Call. Most of its fields apply only to some verbs.
type request struct {
	call    Call
	name    string
	body    runtime.Object
	patch   []byte // a JSON merge patch
	options *metav1.ListOptions
	dryRun  bool
	into    runtime.Object
}

var methods = map[string]string{
	"create": http.MethodPost,
	"delete": http.MethodDelete,
	"patch":  http.MethodPatch,
	"get":    http.MethodGet,
	"list":   http.MethodGet,
	"watch":  http.MethodGet,
}

// buildRequest waits for the throttle, and returns the request in client-go's form.
func (c *client) buildRequest(ctx context.Context, r request) (*rest.Request, error) {
	// Leases and watches must not queue behind a burst of jobs.
	urgent := r.call.Feature == featureLeases || r.call.Verb == "watch"
	if err := c.throttle.wait(ctx, urgent); err != nil {
		return nil, err
	}
	resource, subresource, _ := strings.Cut(r.call.Resource, "/")
	prepared := c.groups[r.call.Group].Verb(methods[r.call.Verb]).MaxRetries(0).
		NamespaceIfScoped(c.namespace, r.call.namespaced()).Resource(resource).SubResource(subresource)
	if r.name != "" {
		prepared.Name(r.name)
	}
	if r.dryRun {
		prepared.Param("dryRun", metav1.DryRunAll)
	}
	switch {
	case r.body != nil:
		prepared.Body(r.body)
	case r.patch != nil:
		prepared.SetHeader("Content-Type", string(types.MergePatchType)).Body(r.patch)
	case r.options != nil:
		prepared.SpecificallyVersionedParams(r.options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	}
	return prepared, nil
}

// do sends a request once, and decodes the answer into r.into.
func (c *client) do(ctx context.Context, r request) error {
	prepared, err := c.buildRequest(ctx, r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var code int
	result := prepared.Do(ctx).StatusCode(&code)
	err = result.Error()
	if err == nil && r.into != nil {
		err = result.Into(r.into)
	}
	return c.recordResult(r, code, err)
}

// watch opens a watch.
func (c *client) watch(ctx context.Context, r request) (watch.Interface, error) {
	prepared, err := c.buildRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	watcher, err := prepared.Watch(ctx)
	if err != nil {
		return nil, c.recordResult(r, 0, err)
	}
	return watcher, c.recordResult(r, http.StatusOK, nil)
}

// recordResult counts a request, passes a Retry-After to the throttle, and adds the request to its error.
func (c *client) recordResult(r request, code int, err error) error {
	if status := statusOf(err); status != nil {
		code = int(status.Code)
	}
	label := "none"
	if code != 0 {
		label = strconv.Itoa(code)
	}
	c.requests.WithLabelValues(r.call.Verb, r.call.Resource, label).Inc()
	if err == nil {
		return nil
	}
	if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
		c.throttle.pause(time.Duration(seconds) * time.Second)
	}
	return fmt.Errorf("%s %s: %w", r.call.Verb, path.Join(r.call.Resource, r.name), err)
}

// withLocation adds the cluster and the namespace to an error, unless that is nil.
func (c *client) withLocation(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cluster %s, namespace %s: %w", c.host, c.namespace, err)
}

// annotationPatch returns a merge patch that sets annotations, and removes those that are nil.
// A version that is not empty is a precondition.
func annotationPatch(version string, annotations map[string]*string) []byte {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion,omitempty"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = version
	patch.Metadata.Annotations = annotations
	encoded, _ := json.Marshal(patch)
	return encoded
}

// deleteObject deletes an object, and given a UID only that very one. It is no error if that has gone.
func (c *client) deleteObject(ctx context.Context, call Call, name string, uid types.UID, graceSeconds int64) error {
	options := &metav1.DeleteOptions{GracePeriodSeconds: &graceSeconds}
	if uid != "" {
		options.Preconditions = metav1.NewUIDPreconditions(string(uid))
	}
	err := c.do(ctx, request{call: call, name: name, body: options})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
