package kubeapi

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/berth-ci/berth/internal/config"
)

// DeniedCalls holds, for each feature that lacks a right, the calls that RBAC does not allow.
type DeniedCalls map[*Feature][]string

// CheckAccess asks the API server which of the features' calls it would deny, so that a missing right shows before a job is taken.
func (c *Client) CheckAccess(ctx context.Context, features ...*Feature) (DeniedCalls, error) {
	calls := slices.DeleteFunc(slices.Clone(Calls), func(call Call) bool { return !slices.Contains(features, call.Feature) })
	reviews := make([]authorizationv1.SelfSubjectAccessReview, len(calls))
	var group errgroup.Group
	for i, call := range calls {
		attributes := &authorizationv1.ResourceAttributes{Verb: call.Verb, Group: call.Group}
		attributes.Resource, attributes.Subresource, _ = strings.Cut(call.Resource, "/")
		if call.namespaced() {
			attributes.Namespace = c.Namespace
		}
		question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: attributes}}
		group.Go(func() error {
			return RetryWhileThrottled(ctx, func() error {
				return c.Do(ctx, Request{
					Call: reviewAccess,
					Body: question,
					Into: &reviews[i],
				})
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	denied := DeniedCalls{}
	for i, call := range calls {
		if !reviews[i].Status.Allowed {
			denied[call.Feature] = append(denied[call.Feature], call.String())
		}
	}
	return denied, nil
}

// Describe says which rights the feature lacks, and what follows from that.
func (d DeniedCalls) Describe(feature *Feature) string {
	missing := "the manager may not " + strings.Join(d[feature], ", ")
	switch {
	case feature.Without != "":
		return fmt.Sprintf("%s, so %s", missing, feature.Without)
	case feature.Key != "":
		return fmt.Sprintf("%s, which %s needs", missing, feature.Key)
	}
	return missing + ". Bind it to the Role in deploy/rbac/role.yaml"
}

// FatalError returns an error if a required feature lacks a right.
func (d DeniedCalls) FatalError() error {
	for _, call := range Calls {
		if d[call.Feature] != nil && call.Feature.Without == "" {
			return fmt.Errorf("missing RBAC: %s", d.Describe(call.Feature))
		}
	}
	return nil
}

// BaseFeatures are the features that every runner entry uses.
var BaseFeatures = []*Feature{FeatureJobs, FeatureLeases, FeatureJournal, FeatureEvents, FeatureServiceNotices, FeatureServiceLogs}

// ConfiguredFeatures returns the features that the settings add to BaseFeatures.
func ConfiguredFeatures(settings *config.Kubernetes) (features []*Feature) {
	if settings.PodDisruptionBudget {
		features = append(features, featureDisruptionBudgets)
	}
	if len(settings.PausePods.Policies) > 0 {
		features = append(features, featurePausePods)
	}
	if settings.HasWarmPods() {
		features = append(features, FeatureWarmPods)
	}
	if settings.Sizing.Enabled {
		features = append(features, FeatureSizing)
	}
	if settings.WebTerminal {
		features = append(features, FeatureWebTerminal)
	}
	if settings.NamespacePerJob {
		features = append(features, featureNamespacePerJob)
	}
	return features
}

// WithoutClusterWideRights says what is lost when jobs go to other namespaces, and the manager has rights only in some.
const WithoutClusterWideRights = "the manager may not watch and run pods in all namespaces, so a job in another namespace than the runner's " +
	"is not adopted, and its pod is left behind, if this manager goes first"
