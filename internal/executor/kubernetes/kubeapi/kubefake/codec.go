package kubefake

import (
	"errors"
	"reflect"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

var (
	codecs      = serializer.NewCodecFactory(newScheme())
	protobuf, _ = runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	// encoder sets the kind of the object that it encodes, so a stored object needs a shallowCopy first.
	encoder = codecs.WithoutConversion().EncoderForVersion(protobuf.Serializer, nil)
)

// emptyLists has the resources that can be listed.
var emptyLists = map[string]runtime.Object{
	"events":         &corev1.EventList{},
	"leases":         &coordinationv1.LeaseList{},
	"nodes":          &corev1.NodeList{},
	"pods":           &corev1.PodList{},
	"resourcequotas": &corev1.ResourceQuotaList{},
}

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(
		appsv1.AddToScheme(scheme),
		authorizationv1.AddToScheme(scheme),
		coordinationv1.AddToScheme(scheme),
		corev1.AddToScheme(scheme),
		policyv1.AddToScheme(scheme),
		schedulingv1.AddToScheme(scheme),
	))
	return scheme
}

func shallowCopy(object runtime.Object) runtime.Object {
	copied := reflect.New(reflect.TypeOf(object).Elem())
	copied.Elem().Set(reflect.ValueOf(object).Elem())
	return copied.Interface().(runtime.Object)
}

// resourceOf returns the plural that an object's URL has.
func resourceOf(object Object) string {
	kind := reflect.TypeOf(object).Elem().Name()
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: strings.ToLower(kind)})
	return plural.Resource
}
