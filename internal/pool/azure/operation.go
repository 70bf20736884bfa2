package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

const (
	// pollInterval is how often an operation is read, unless Azure names a time.
	pollInterval = 10 * time.Second
	// operationTimeout is how long an operation is followed. After that, only the listings show what becomes of its machines.
	operationTimeout = 10 * time.Minute
	// codePreempted ends an operation that a later one on the scale set has taken over. Its change still happens.
	codePreempted = "OperationPreempted"
)

// operation is a change that Azure has accepted. Most failures show only once it is done. One goroutine at a time uses it.
type operation struct {
	poller          *runtime.Poller[struct{}]
	began, lastPoll time.Time
}

// change sends a change to the scale set. Unless etag is empty, Azure accepts it only if the scale set still has that ETag.
func change[Body any](ctx context.Context, a api, method, url, etag string, body Body) (*operation, error) {
	request, err := runtime.NewRequest(ctx, method, url)
	if err != nil {
		return nil, err
	}
	if etag != "" {
		request.Raw().Header.Set("If-Match", etag)
	}
	if err := runtime.MarshalAsJSON(request, body); err != nil {
		return nil, err
	}
	response, err := a.send(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	poller, err := runtime.NewPoller[struct{}](response, a.pipeline, nil)
	if err != nil {
		return nil, operationError(err)
	}
	return &operation{poller: poller, began: time.Now(), lastPoll: time.Now()}, nil
}

// wait returns the operation's result once it is done.
func (o *operation) wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	err := retryThrottled(ctx, func() error {
		_, err := o.poller.PollUntilDone(ctx, &runtime.PollUntilDoneOptions{Frequency: pollInterval})
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the operation is not done after %s", time.Since(o.began).Round(time.Second))
	}
	return ignorePreempted(operationError(err))
}

// poll reads the operation if that is due, and returns its result once it is over. One that cannot be read is tried again.
func (o *operation) poll(ctx context.Context) (over bool, err error) {
	if time.Since(o.lastPoll) < pollInterval {
		return false, nil
	}
	o.lastPoll = time.Now()
	if response, err := o.poller.Poll(ctx); err == nil {
		response.Body.Close()
	}
	if !o.poller.Done() {
		return time.Since(o.began) > operationTimeout, nil
	}
	_, err = o.poller.Result(ctx)
	return true, ignorePreempted(operationError(err))
}

// operationError replaces the library's error for a response with an apiError.
func operationError(err error) error {
	if failed, ok := errors.AsType[*azcore.ResponseError](err); ok && failed.RawResponse != nil {
		return errorOf(failed.RawResponse)
	}
	return err
}

func ignorePreempted(err error) error {
	if asAPIError(err).Code == codePreempted {
		return nil
	}
	return err
}

// isOutdated reports whether a change was refused because another came first: the scale set has a new ETag, or a machine has gone.
func isOutdated(err error) bool {
	refusal := asAPIError(err)
	return refusal.status == http.StatusPreconditionFailed || refusal.Code == "InvalidParameter" && refusal.Target == "instanceIds"
}

// maxOutdatedTries is how often a change is made before it fails because others keep coming first.
const maxOutdatedTries = 5

// retryChange repeats a step that reads and then changes, while it is throttled or another change comes first.
func retryChange(ctx context.Context, step func() error) (err error) {
	for range maxOutdatedTries {
		if err = retryThrottled(ctx, step); !isOutdated(err) {
			break
		}
	}
	return err
}
