package iolock

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestHoldersTakeTurnsWhileTheFakeClockRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			mu      Mutex
			holders sync.WaitGroup
		)
		began := time.Now()
		for range 3 {
			holders.Go(func() {
				mu.Lock()
				defer mu.Unlock()
				time.Sleep(time.Minute)
			})
		}
		holders.Wait()
		if took := time.Since(began); took != 3*time.Minute {
			t.Errorf("three holders of a minute each took %s", took)
		}
	})
}
