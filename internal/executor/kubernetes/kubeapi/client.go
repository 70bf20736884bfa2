package kubeapi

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
	authenticationv1 "k8s.io/api/authentication/v1"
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

// CallTimeout bounds each request but a watch.
const CallTimeout = 30 * time.Second

// scheme holds the groups in use. The full clientset would cost every manager memory for the other fifty.
var scheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(corev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme),
		policyv1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme), appsv1.AddToScheme(scheme), schedulingv1.AddToScheme(scheme),
		authenticationv1.AddToScheme(scheme)))
	return scheme
})

// Client makes Calls in one namespace. It repeats no request that may have taken effect.
type Client struct {
	Host, Namespace string
	config          *rest.Config
	groups          map[string]*rest.RESTClient
	throttle        *throttle
	requests        *prometheus.CounterVec
}

func newClient(config *rest.Config, namespace string, throttle *throttle, requests *prometheus.CounterVec) (*Client, error) {
	config.UserAgent = "berth/" + version.String()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme()).WithoutConversion()
	config.QPS = -1 // the throttle is shared with other clients
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{
		Host:      config.Host,
		Namespace: namespace,
		config:    config,
		groups:    map[string]*rest.RESTClient{},
		throttle:  throttle,
		requests:  requests,
	}
	for _, group := range []*schema.GroupVersion{
		&corev1.SchemeGroupVersion, &coordinationv1.SchemeGroupVersion, &policyv1.SchemeGroupVersion, &authorizationv1.SchemeGroupVersion,
		&appsv1.SchemeGroupVersion, &schedulingv1.SchemeGroupVersion, &authenticationv1.SchemeGroupVersion,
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

// InNamespace returns a copy of the client for another namespace, or for all of them if that is empty.
func (c *Client) InNamespace(namespace string) *Client {
	moved := *c
	moved.Namespace = namespace
	return &moved
}

// SetRate sets the limit on requests for all clients of this cluster.
func (c *Client) SetRate(perSecond, burst int) { c.throttle.setRate(perSecond, burst) }

// Request is one use of a Call. Most of its fields apply only to some verbs.
type Request struct {
	Call Call
	Name string
	Body runtime.Object
	// Patch is a JSON merge patch, JSONPatch a list of operations, and StrategicPatch a strategic merge patch.
	Patch, JSONPatch, StrategicPatch []byte
	Options                          *metav1.ListOptions
	DryRun                           bool
	Into                             runtime.Object
}

var methods = map[string]string{
	"create": http.MethodPost,
	"update": http.MethodPut,
	"delete": http.MethodDelete,
	"patch":  http.MethodPatch,
	"get":    http.MethodGet,
	"list":   http.MethodGet,
	"watch":  http.MethodGet,
}

// buildRequest waits for the throttle, and returns the request in client-go's form.
func (c *Client) buildRequest(ctx context.Context, r Request) (*rest.Request, error) {
	// Leases, the journal, pauses and watches must not queue behind a burst of jobs.
	urgent := r.Call.Feature == FeatureLeases || r.Call.Feature == FeatureJournal || r.Call.Feature == FeaturePausing || r.Call.Verb == "watch"
	if err := c.throttle.wait(ctx, urgent); err != nil {
		return nil, err
	}
	resource, subresource, _ := strings.Cut(r.Call.Resource, "/")
	prepared := c.groups[r.Call.Group].Verb(methods[r.Call.Verb]).MaxRetries(0).
		NamespaceIfScoped(c.Namespace, r.Call.namespaced()).Resource(resource).SubResource(subresource)
	if r.Name != "" {
		prepared.Name(r.Name)
	}
	if r.DryRun {
		prepared.Param("dryRun", metav1.DryRunAll)
	}
	switch {
	case r.Body != nil:
		prepared.Body(r.Body.DeepCopyObject()) // the encoder writes to the object, which others may be reading
	case r.Patch != nil:
		prepared.SetHeader("Content-Type", string(types.MergePatchType)).Body(r.Patch)
	case r.JSONPatch != nil:
		prepared.SetHeader("Content-Type", string(types.JSONPatchType)).Body(r.JSONPatch)
	case r.StrategicPatch != nil:
		prepared.SetHeader("Content-Type", string(types.StrategicMergePatchType)).Body(r.StrategicPatch)
	case r.Options != nil:
		prepared.SpecificallyVersionedParams(r.Options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	}
	return prepared, nil
}

// Do sends a request, and decodes the answer into r.Into.
// A 401 makes client-go read a rotated token again, so the request is then repeated once.
func (c *Client) Do(ctx context.Context, r Request) error {
	err := c.send(ctx, r)
	if apierrors.IsUnauthorized(err) {
		return c.send(ctx, r)
	}
	return err
}

func (c *Client) send(ctx context.Context, r Request) error {
	prepared, err := c.buildRequest(ctx, r)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	var code int
	result := prepared.Do(ctx).StatusCode(&code)
	err = result.Error()
	if err == nil && r.Into != nil {
		err = result.Into(r.Into)
	}
	return c.recordResult(r, code, err)
}

// watch opens a watch.
func (c *Client) watch(ctx context.Context, r Request) (watch.Interface, error) {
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
func (c *Client) recordResult(r Request, code int, err error) error {
	if status := statusOf(err); status != nil {
		code = int(status.Code)
	}
	label := "none"
	if code != 0 {
		label = strconv.Itoa(code)
	}
	c.requests.WithLabelValues(r.Call.Verb, r.Call.Resource, label).Inc()
	if err == nil {
		return nil
	}
	if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
		c.throttle.pause(time.Duration(seconds) * time.Second)
	}
	return fmt.Errorf("%s %s: %w", r.Call.Verb, path.Join(r.Call.Resource, r.Name), err)
}

// WithLocation adds the cluster and the namespace to an error, unless that is nil.
func (c *Client) WithLocation(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cluster %s, namespace %s: %w", c.Host, c.Namespace, err)
}

// AnnotationPatch returns a merge patch that sets annotations, and removes those that are nil.
// A version that is not empty is a precondition.
func AnnotationPatch(version string, annotations map[string]*string) []byte {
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

// DeleteObject deletes an object, and given a UID only that very one. It is no error if that has gone.
func (c *Client) DeleteObject(ctx context.Context, call Call, name string, uid types.UID, graceSeconds int64) error {
	options := &metav1.DeleteOptions{GracePeriodSeconds: &graceSeconds}
	if uid != "" {
		options.Preconditions = metav1.NewUIDPreconditions(string(uid))
	}
	err := c.Do(ctx, Request{Call: call, Name: name, Body: options})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
