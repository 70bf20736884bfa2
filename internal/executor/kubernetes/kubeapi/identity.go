package kubeapi

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
)

// Username returns who the API server takes the client for, as `kubectl auth whoami` does. It needs Kubernetes 1.28.
func (c *Client) Username(ctx context.Context) (string, error) {
	var review authenticationv1.SelfSubjectReview
	err := c.Do(ctx, Request{Call: reviewIdentity, Body: &authenticationv1.SelfSubjectReview{}, Into: &review})
	return review.Status.UserInfo.Username, err
}
