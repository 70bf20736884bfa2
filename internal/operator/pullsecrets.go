package operator

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/operator/desired"
)

// sharePullSecrets copies the operator's logins for its image to the owner's namespace.
// A Secret that is missing or unusable is only a warning, since the image may need no login.
func (r *reconciliation) sharePullSecrets(ctx context.Context) error {
	if !r.owner.SharesPullSecrets(r.options.Installation) {
		return nil
	}
	logins := desired.Logins{}
	for _, name := range r.options.PullSecrets {
		var secret corev1.Secret
		err := r.Get(ctx, client.ObjectKey{Namespace: r.options.OperatorNamespace, Name: name}, &secret)
		if err == nil {
			err = logins.Add(&secret, r.options.Image)
		} else if !apierrors.IsNotFound(err) {
			return err
		}
		if err != nil {
			r.warnings = append(r.warnings, desired.Problemf(v1beta2.ReasonMissingReference, "the operator's pull Secret %s/%s: %v", r.options.OperatorNamespace, name, err))
		}
	}
	want := r.owner.SharedPullSecret(logins)
	_, err := ensure(ctx, r, "Secret", want, func(found *corev1.Secret) { found.Data = want.Data })
	return err
}
