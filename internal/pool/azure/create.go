package azure

import (
	"context"
	"net/http"
	"slices"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// order is one call of Create.
type order struct {
	count int
	// isSent means that a call has taken the order into its update. ScaleSet.resizing guards it.
	isSent bool
	// result gets the result of that update.
	result chan error
}

type capacityUpdate struct {
	SKU sku `json:"sku"`
}

// Create implements pool.Provider. It returns once Azure has made the machines, or has failed to.
// Azure allows a scale set four updates a minute, so all calls that are waiting share the next one.
func (s *ScaleSet) Create(ctx context.Context, count int) error {
	own := &order{count: count, result: make(chan error, 1)}
	s.mu.Lock()
	s.orders = append(s.orders, own)
	s.mu.Unlock()

	select {
	case s.resizing <- struct{}{}:
	case <-ctx.Done():
		s.removeOrders(own)
		return ctx.Err()
	}
	if own.isSent {
		<-s.resizing
		return <-own.result
	}
	orders, update, err := s.sendOrders(ctx)
	<-s.resizing
	if err == nil {
		err = update.wait(ctx)
	}
	for _, each := range orders {
		each.result <- err
	}
	return err
}

// sendOrders makes one update for all orders, with those that come while it is throttled.
func (s *ScaleSet) sendOrders(ctx context.Context) (orders []*order, update *operation, err error) {
	err = retryChange(ctx, func() (err error) {
		s.mu.Lock()
		orders = slices.Clone(s.orders)
		s.mu.Unlock()
		total := 0
		for _, each := range orders {
			total += each.count
		}
		update, err = s.raiseCapacity(ctx, total)
		return err
	})
	s.removeOrders(orders...)
	for _, each := range orders {
		each.isSent = true
	}
	return orders, update, err
}

func (s *ScaleSet) removeOrders(orders ...*order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.orders = slices.DeleteFunc(s.orders, func(each *order) bool { return slices.Contains(orders, each) })
}

// raiseCapacity adds to the capacity. Azure takes only a total, and deletes machines to reach one that is too low.
// So the update has the ETag, and fails if another manager has changed the capacity since it was read.
func (s *ScaleSet) raiseCapacity(ctx context.Context, count int) (*operation, error) {
	machines, err := s.machines(ctx)
	if err != nil {
		return nil, err
	}
	staying := slices.DeleteFunc(machines, func(m machine) bool { return m.provisioningIs("Deleting") })
	current, err := s.readModel(ctx)
	if err != nil {
		return nil, err
	}
	update := capacityUpdate{SKU: current.SKU}
	// Azure has been seen to give a capacity of 0 for a scale set with running machines.
	update.SKU.Capacity = new(max(*current.SKU.Capacity, len(staying)) + count)
	// After a lost response, a repeat would be refused as outdated, and the machines would then be ordered twice.
	ctx = policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1})
	return change(ctx, s.api, http.MethodPatch, s.api.url+"?"+computeVersion, current.ETag, update)
}
