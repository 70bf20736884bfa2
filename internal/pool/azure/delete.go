package azure

import (
	"context"
	"net/http"
	"slices"
)

type deleteRequest struct {
	InstanceIDs []string `json:"instanceIds"`
}

// Delete implements pool.Provider. It lowers the capacity too.
// It returns once Azure has accepted the deletion, which takes longer than a manager waits at its exit. List follows it from there.
func (s *ScaleSet) Delete(ctx context.Context, ids []string) error {
	return retryChange(ctx, func() error {
		// Azure refuses the whole request if one machine has gone, and a number may be a new machine's by now.
		machines, err := s.machines(ctx)
		if err != nil {
			return err
		}
		var request deleteRequest
		for _, m := range machines {
			if slices.Contains(ids, m.poolID()) && !m.provisioningIs("Deleting") {
				request.InstanceIDs = append(request.InstanceIDs, m.InstanceID)
			}
		}
		if len(request.InstanceIDs) == 0 {
			return nil
		}
		deletion, err := change(ctx, s.api, http.MethodPost, s.api.url+"/delete?"+computeVersion, "", request)
		if err == nil {
			s.followDeletions(deletion)
		}
		return err
	})
}

func (s *ScaleSet) followDeletions(deletions ...*operation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deletions = append(s.deletions, deletions...)
}

// maxPollsPerListing keeps many deletions from holding up a listing.
const maxPollsPerListing = 5

// pollDeletions takes the deletions in turn, and logs those that have failed. The pool deletes their machines again.
func (s *ScaleSet) pollDeletions(ctx context.Context) {
	s.mu.Lock()
	count := min(len(s.deletions), maxPollsPerListing)
	next := slices.Clone(s.deletions[:count])
	s.deletions = slices.Delete(s.deletions, 0, count)
	s.mu.Unlock()

	for _, deletion := range next {
		over, err := deletion.poll(ctx)
		if err != nil {
			s.log.Warn("A deletion has failed after Azure accepted it, and will be tried again", "error", err)
		}
		if !over {
			s.followDeletions(deletion)
		}
	}
}
