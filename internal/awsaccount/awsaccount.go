// Package awsaccount sets up Amazon's SDK for the calls that a job waits for, and whose errors its log shows.
package awsaccount

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go/logging"
)

const callTimeout = 10 * time.Second

// Option changes what Load returns.
type Option = func(*awsconfig.LoadOptions) error

// Load reads the variables and files that Amazon's tools do, and takes the CAs, proxy and idle timeout of the transport. It makes no call.
func Load(ctx context.Context, trust *http.Transport, options ...Option) (aws.Config, error) {
	// The SDK needs its own kind of client for AWS_CA_BUNDLE, which it adds to the pool.
	client := awshttp.NewBuildableClient().WithTimeout(callTimeout).WithTransportOptions(func(transport *http.Transport) {
		transport.Proxy = trust.Proxy
		transport.IdleConnTimeout = trust.IdleConnTimeout
		if roots := trust.TLSClientConfig.RootCAs; roots != nil {
			transport.TLSClientConfig.RootCAs = roots.Clone()
		}
	})
	return awsconfig.LoadDefaultConfig(ctx, append(options, awsconfig.WithHTTPClient(client), awsconfig.WithLogger(logging.Nop{}))...)
}

// WithoutProcessOutput replaces the error in which the SDK quotes what a credential_process printed.
func WithoutProcessOutput(err error) error {
	if failure, ok := errors.AsType[*processcreds.ProviderError](err); ok && strings.HasPrefix(failure.Err.Error(), "parse failed") {
		return errors.New("the profile's credential_process did not print valid JSON")
	}
	return err
}
