// Package kubefake is an in-memory Kubernetes API server, which a real client-go client reaches through an
// http.RoundTripper. It starts no goroutine and opens no socket, so it works under testing/synctest.
//
// It has resource versions, preconditions, label selectors, list and watch, graceful deletion of pods, cascading
// deletion and ResourceQuota admission. It has no validation, defaulting, quota scopes, scheduler or kubelet:
// a test plays those with Server.Admit and Server.UpdatePod.
package kubefake

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Object is any stored Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// key identifies an object. The resource is the plural in its URL, such as "pods".
type key struct{ resource, namespace, name string }

func (k key) groupResource() schema.GroupResource { return schema.GroupResource{Resource: k.resource} }

// change is one write. Before is nil for a creation, and after is the last state for a deletion.
type change struct {
	key
	before, after Object
	deleted       bool
	at            time.Time
}

// firstVersion is the resource version of an empty server. Zero has a meaning of its own in requests.
const firstVersion = 100

// Server is the state of one cluster. It is safe for concurrent use.
type Server struct {
	mu sync.Mutex
	// objects are never changed in place.
	objects map[key]Object
	// history has one change for each resource version after firstVersion.
	history []change
	// compacted is the oldest version from which a watch can start.
	compacted int
	// changed is closed and replaced whenever a watch may have something to do.
	changed chan struct{}

	admit func(*corev1.Pod) error
	logs  map[containerKey]string
}

type containerKey struct{ namespace, pod, container string }

// NewServer returns an empty cluster. Namespaces need not be created before they are used.
func NewServer() *Server {
	return &Server{objects: map[key]Object{}, changed: make(chan struct{}), logs: map[containerKey]string{}}
}

// Admit sets the admission webhook for pods, which may change a pod or refuse it. It must not call the server.
func (s *Server) Admit(webhook func(*corev1.Pod) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admit = webhook
}

// SetLog sets what a container has printed.
func (s *Server) SetLog(namespace, pod, container, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logs[containerKey{namespace, pod, container}] = text
}

// Compact forgets the history so far, so that a watch from an earlier version gets 410 Gone.
func (s *Server) Compact() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.compacted = s.versionLocked()
}

// Changed returns a channel that is closed at the next write, if not before.
func (s *Server) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// Create stores a copy of an object, with its status, if admission lets it in.
func (s *Server) Create(object Object) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.createLocked(key{resourceOf(object), object.GetNamespace(), object.GetName()}, clone(object), false)
	return err
}

// Delete deletes an object. A pod on a node stays, if it has a grace period, until it is deleted again with none.
func (s *Server) Delete(resource, namespace, name string, graceSeconds int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.deleteLocked(key{resource, namespace, name}, &metav1.DeleteOptions{GracePeriodSeconds: &graceSeconds})
	return err
}

// UpdatePod changes a pod, as a scheduler or a kubelet would.
func (s *Server) UpdatePod(namespace, name string, edit func(*corev1.Pod)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := key{"pods", namespace, name}
	stored, err := s.getLocked(k)
	if err != nil {
		return err
	}
	pod := clone(stored).(*corev1.Pod)
	edit(pod)
	s.storeLocked(k, pod)
	return nil
}

// Get returns a copy of one object, if it exists and is of that type.
func Get[T Object](s *Server, resource, namespace, name string) (_ T, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	object, found := s.objects[key{resource, namespace, name}].(T)
	if found {
		object = clone(object).(T)
	}
	return object, found
}

// List returns copies of all objects of one type, such as *corev1.Pod, in order of namespace and name.
func List[T Object](s *Server) []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []T
	for _, k := range s.keysLocked() {
		if object, ok := s.objects[k].(T); ok {
			found = append(found, clone(object).(T))
		}
	}
	return found
}

func clone(object Object) Object { return object.DeepCopyObject().(Object) }

func (s *Server) versionLocked() int { return firstVersion + len(s.history) }

func (s *Server) keysLocked() []key {
	return slices.SortedFunc(maps.Keys(s.objects), func(a, b key) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name), cmp.Compare(a.resource, b.resource))
	})
}

func (s *Server) getLocked(k key) (Object, error) {
	object, found := s.objects[k]
	if !found {
		return nil, apierrors.NewNotFound(k.groupResource(), k.name)
	}
	return object, nil
}

// createLocked runs admission before it looks for the name, as the real server does.
func (s *Server) createLocked(k key, object Object, dryRun bool) (Object, error) {
	object.SetNamespace(k.namespace)
	object.SetUID(types.UID(fmt.Sprint("uid-", s.versionLocked()+1)))
	object.SetCreationTimestamp(metav1.Now())
	if pod, ok := object.(*corev1.Pod); ok {
		pod.Status.Phase = cmp.Or(pod.Status.Phase, corev1.PodPending)
		if s.admit != nil {
			if err := s.admit(pod); err != nil {
				return nil, apierrors.NewForbidden(k.groupResource(), k.name, err)
			}
		}
	}
	if err := s.checkQuotasLocked(k.namespace, object); err != nil {
		return nil, apierrors.NewForbidden(k.groupResource(), k.name, err)
	}
	if s.objects[k] != nil {
		return nil, apierrors.NewAlreadyExists(k.groupResource(), k.name)
	}
	if !dryRun {
		s.storeLocked(k, object)
	}
	return object, nil
}

func (s *Server) deleteLocked(k key, options *metav1.DeleteOptions) (Object, error) {
	object, err := s.getLocked(k)
	if err != nil {
		return nil, err
	}
	if wanted := options.Preconditions; wanted != nil {
		otherUID := wanted.UID != nil && *wanted.UID != object.GetUID()
		otherVersion := wanted.ResourceVersion != nil && *wanted.ResourceVersion != object.GetResourceVersion()
		if otherUID || otherVersion {
			return nil, apierrors.NewConflict(k.groupResource(), k.name, errors.New("precondition failed"))
		}
	}
	if pod, ok := object.(*corev1.Pod); ok {
		grace := gracePeriod(pod, options)
		s.markTerminatingLocked(k, pod, grace)
		if grace > 0 {
			return s.objects[k], nil
		}
	}
	s.removeLocked(k)
	return object, nil
}

// gracePeriod is zero for a pod that has no node or has ended, whatever was asked for.
func gracePeriod(pod *corev1.Pod, options *metav1.DeleteOptions) int64 {
	if pod.Spec.NodeName == "" || hasEnded(pod) {
		return 0
	}
	const byDefault = corev1.DefaultTerminationGracePeriodSeconds
	return *cmp.Or(options.GracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds, new(int64(byDefault)))
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// markTerminatingLocked sets a pod's grace period, which can only get shorter.
func (s *Server) markTerminatingLocked(k key, pod *corev1.Pod, grace int64) {
	if pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds <= grace {
		return
	}
	pod = pod.DeepCopy()
	pod.DeletionGracePeriodSeconds = &grace
	pod.DeletionTimestamp = &metav1.Time{Time: time.Now().Add(time.Duration(grace) * time.Second)}
	s.storeLocked(k, pod)
}

// removeLocked removes an object, and at once all that it owns or, for a namespace, holds.
func (s *Server) removeLocked(k key) {
	object, found := s.objects[k]
	if !found {
		return
	}
	delete(s.objects, k)
	s.recordLocked(change{key: k, before: object, after: clone(object), deleted: true})
	isOwner := func(reference metav1.OwnerReference) bool { return reference.UID == object.GetUID() }
	for otherKey, other := range s.objects {
		inside := k.resource == "namespaces" && otherKey.namespace == k.name
		if inside || slices.ContainsFunc(other.GetOwnerReferences(), isOwner) {
			s.removeLocked(otherKey)
		}
	}
}

func (s *Server) storeLocked(k key, object Object) {
	before := s.objects[k]
	s.objects[k] = object
	s.recordLocked(change{key: k, before: before, after: object})
}

// recordLocked gives a change its resource version, and brings watches and quotas up to date.
func (s *Server) recordLocked(c change) {
	c.at = time.Now()
	s.history = append(s.history, c)
	c.after.SetResourceVersion(strconv.Itoa(s.versionLocked()))
	s.wakeWatchesLocked()
	if c.resource != "leases" {
		s.updateQuotasLocked(c.namespace)
	}
}

func (s *Server) wakeWatchesLocked() {
	close(s.changed)
	s.changed = make(chan struct{})
}
