package broadcast

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestNotifyWakesAllThatWaitAndNoneThatComeLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			signal Signal
			woken  atomic.Int32
		)
		for round := range int32(2) {
			signal.Notify()
			for range 3 {
				go func() {
					<-signal.Next()
					woken.Add(1)
				}()
			}
			synctest.Wait()
			before := woken.Load()
			signal.Notify()
			synctest.Wait()
			if after := woken.Load(); before != 3*round || after != before+3 {
				t.Errorf("round %d: %d had woken before Notify, and %d after", round, before, after)
			}
		}
	})
}
