// Package operator runs managers for Runners and MultiRunners.
// Package desired computes the objects; this one applies them and writes the status.
package operator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/operator/desired"
)

// Options are the operator's flags.
type Options struct {
	desired.Policy
	desired.Installation
	MetricsAddress, HealthAddress string
	LeaderElection                bool
}

// Run serves both kinds until ctx ends.
func Run(ctx context.Context, cluster *rest.Config, options Options, log *slog.Logger) error {
	ctrllog.SetLogger(logr.FromSlogHandler(log.Handler()))
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), rbacv1.AddToScheme(scheme), v1beta2.AddToScheme(scheme)); err != nil {
		return err
	}
	m, err := manager.New(cluster, manager.Options{
		Scheme:                        scheme,
		Cache:                         cacheOptions(),
		Client:                        client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}, &corev1.ConfigMap{}}}},
		Metrics:                       metrics.Options{BindAddress: options.MetricsAddress},
		HealthProbeBindAddress:        options.HealthAddress,
		LeaderElection:                options.LeaderElection,
		LeaderElectionID:              "berth-operator",
		LeaderElectionNamespace:       options.OperatorNamespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if options.OpenShift, err = isOpenShift(m.GetRESTMapper()); err != nil {
		return fmt.Errorf("finding out whether the cluster is OpenShift: %w", err)
	}
	err = errors.Join(m.AddHealthzCheck("running", healthz.Ping), m.AddReadyzCheck("running", healthz.Ping))
	for _, kind := range []desired.Kind{desired.Runner, desired.MultiRunner} {
		c := &controller{
			Client:    m.GetClient(),
			apiReader: m.GetAPIReader(),
			events:    m.GetEventRecorder("berth-operator"),
			options:   options,
			kind:      kind,
		}
		err = errors.Join(err, c.register(ctx, m))
	}
	if err != nil {
		return err
	}
	return m.Start(ctx)
}

// isOpenShift reports whether the cluster has SecurityContextConstraints. It uses discovery, which needs no rights.
func isOpenShift(kinds meta.RESTMapper) (bool, error) {
	_, err := kinds.RESTMapping(schema.GroupKind{Group: "security.openshift.io", Kind: "SecurityContextConstraints"}, "v1")
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

// cacheOptions limits the cache to the operator's own objects, and to the names of Secrets and ConfigMaps.
// That keeps it small in a large cluster.
func cacheOptions() cache.Options {
	having := func(label string) cache.ByObject {
		selector, _ := labels.Parse(label) // a constant
		return cache.ByObject{Label: selector}
	}
	return cache.Options{
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}:            having(desired.LabelKind),
			&corev1.ServiceAccount{}: having(desired.LabelKind),
			&appsv1.Deployment{}:     having(desired.LabelKind),
			&rbacv1.Role{}:           having(desired.LabelOwnerUID),
			&rbacv1.RoleBinding{}:    having(desired.LabelOwnerUID),
		},
		DefaultTransform: func(object any) (any, error) {
			if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
				partial.Labels = nil
				partial.Annotations = nil
				partial.ManagedFields = nil
			}
			return object, nil
		},
	}
}
