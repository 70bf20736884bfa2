package kubefake

import (
	"encoding/json"
	"errors"
	"net/http"
	"path"
	"reflect"
	"strconv"

	jsonpatch "github.com/evanphx/json-patch/v5"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// handleLocked carries out a request whose answer is one object.
func (c *Connection) handleLocked(r Request) (runtime.Object, error) {
	s := c.server
	switch r.Verb {
	case "get":
		return s.getLocked(r.key())
	case "list":
		return s.listLocked(r)
	case "patch":
		return s.patchLocked(r)
	case "update":
		return s.updateLocked(r)
	case "delete":
		var options metav1.DeleteOptions
		if err := runtime.DecodeInto(codecs.UniversalDeserializer(), r.body, &options); err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		return s.deleteLocked(r.key(), &options)
	case "create":
		decoded, err := runtime.Decode(codecs.UniversalDeserializer(), r.body)
		if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		if review, ok := decoded.(*authorizationv1.SelfSubjectAccessReview); ok {
			return c.reviewLocked(review), nil
		}
		object := decoded.(Object)
		return s.createLocked(key{r.Resource, r.Namespace, object.GetName()}, object, r.DryRun)
	}
	return nil, apierrors.NewMethodNotSupported(r.key().groupResource(), r.Verb)
}

func (c *Connection) reviewLocked(review *authorizationv1.SelfSubjectAccessReview) runtime.Object {
	asked := review.Spec.ResourceAttributes
	review.Status.Allowed = !c.denied(Request{
		Verb:      asked.Verb,
		Resource:  path.Join(asked.Resource, asked.Subresource),
		Namespace: asked.Namespace,
	})
	return review
}

// updateLocked replaces an object. It has no preconditions.
func (s *Server) updateLocked(r Request) (Object, error) {
	stored, err := s.getLocked(r.key())
	if err != nil {
		return nil, err
	}
	decoded, err := runtime.Decode(codecs.UniversalDeserializer(), r.body)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	object := decoded.(Object)
	object.SetNamespace(r.Namespace)
	object.SetUID(stored.GetUID())
	s.storeLocked(r.key(), object)
	return object, nil
}

// applyPatch returns the patched document. As on a real server, an operation that fails makes the request invalid.
func applyPatch(stored Object, document []byte, r Request) ([]byte, error) {
	if r.patchType == types.MergePatchType {
		return jsonpatch.MergePatch(document, r.body)
	}
	if r.patchType == types.StrategicMergePatchType {
		return strategicpatch.StrategicMergePatch(document, r.body, stored)
	}
	operations, err := jsonpatch.DecodePatch(r.body)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	document, err = operations.Apply(document)
	if err != nil {
		return nil, apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", err.Error(), 0, false)
	}
	return document, nil
}

// patchLocked applies a patch. A resource version in it is a precondition.
func (s *Server) patchLocked(r Request) (Object, error) {
	k := r.key()
	stored, err := s.getLocked(k)
	if err != nil {
		return nil, err
	}
	document, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	document, err = applyPatch(stored, document, r)
	if err != nil {
		return nil, err
	}
	patched := reflect.New(reflect.TypeOf(stored).Elem()).Interface().(Object)
	if err := json.Unmarshal(document, patched); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if patched.GetResourceVersion() != stored.GetResourceVersion() {
		return nil, apierrors.NewConflict(k.groupResource(), k.name, errors.New("the object has been modified"))
	}
	s.storeLocked(k, patched)
	return patched, nil
}

// listLocked always answers with the newest state, in one page.
func (s *Server) listLocked(r Request) (runtime.Object, error) {
	empty, listable := emptyLists[r.Resource]
	if !listable {
		return nil, apierrors.NewMethodNotSupported(r.key().groupResource(), r.Verb)
	}
	selector, err := parseSelector(r)
	if err != nil {
		return nil, err
	}
	var items []runtime.Object
	for _, k := range s.keysLocked() {
		if selector.matches(k, s.objects[k]) {
			items = append(items, s.objects[k])
		}
	}
	list := empty.DeepCopyObject()
	list.(metav1.ListInterface).SetResourceVersion(strconv.Itoa(s.versionLocked()))
	return list, meta.SetList(list, items)
}

// selector picks the objects of a list or a watch.
type selector struct {
	// namespace is empty for all namespaces.
	resource, namespace string
	labels              labels.Selector
	fields              fields.Selector
}

func parseSelector(r Request) (selector, error) {
	byLabel, labelErr := labels.Parse(r.query.Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(r.query.Get("fieldSelector"))
	if err := errors.Join(labelErr, fieldErr); err != nil {
		return selector{}, apierrors.NewBadRequest(err.Error())
	}
	return selector{r.Resource, r.Namespace, byLabel, byField}, nil
}

// matches is false for a nil object. Only events have fields to select by.
func (s selector) matches(k key, object Object) bool {
	if object == nil || k.resource != s.resource || (s.namespace != "" && k.namespace != s.namespace) {
		return false
	}
	var selectable fields.Set
	if event, ok := object.(*corev1.Event); ok {
		selectable = fields.Set{"involvedObject.uid": string(event.InvolvedObject.UID), "type": event.Type}
	}
	return s.labels.Matches(labels.Set(object.GetLabels())) && s.fields.Matches(selectable)
}
