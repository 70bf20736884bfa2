package kubernetes

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
)

// allowedFeatures asks the API server what the manager may do, so that a missing right shows before a job is taken.
func allowedFeatures(ctx context.Context, c *client, log *slog.Logger) (map[*Feature]bool, error) {
	reviews := make([]authorizationv1.SelfSubjectAccessReview, len(Calls))
	var group errgroup.Group
	for i, call := range Calls {
		if call.Feature == nil {
			continue
		}
		group.Go(func() error {
			question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: c.namespace, Verb: call.Verb, Group: call.Group, Resource: call.Resource},
			}}
			return retryWhileThrottled(ctx, func() error { return c.do(ctx, request{call: reviewAccess, body: question, into: &reviews[i]}) })
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	allowed, refused := map[*Feature]bool{}, map[*Feature][]string{}
	for i, call := range Calls {
		if call.Feature != nil && !reviews[i].Status.Allowed {
			refused[call.Feature] = append(refused[call.Feature], call.String())
		}
		allowed[call.Feature] = len(refused[call.Feature]) == 0
	}
	if missing := refused[runningJobs]; len(missing) > 0 {
		return nil, fmt.Errorf("missing RBAC: the manager may not %s. Bind it to the Role in deploy/rbac/role.yaml", strings.Join(missing, ", "))
	}
	for feature, missing := range refused {
		log.Warn("Missing RBAC: "+feature.Without, "namespace", c.namespace, "needs", strings.Join(missing, ", "))
	}
	return allowed, nil
}
