package kubernetes

import (
	"errors"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/journal"
)

func TestAPodThatIsDeletedWhileItsManagerIsCutOffCanStillBeReported(t *testing.T) {
	inCluster(t, func(t *testing.T, c *fakeCluster) {
		cutOff, survivor := c.startManager(), c.startManager()
		deleted, running := cutOff.run(1), cutOff.run(2)
		cutOff.api.Disconnect()
		c.deletePod(1, 0)
		wantJobs(t, adoptFor(time.Minute, survivor), 2)

		deleted.leave()
		running.leave()
		cutOff.api.Reconnect()
		wantEqual(t, "the Lease is lost", errors.Is(cutOff.ConfirmLease(t.Context()), journal.ErrTakenOver), true)
		cutOff.exit()

		reopened := cutOff.open()
		orphans := orphansAfter(5*time.Second, reopened)
		wantEqual(t, "the orphans", len(orphans), 2)
		wantFailure(t, job.Outcome{Failure: orphans[0].Failure}, job.CauseDeleted, "was deleted")
		wantEqual(t, "the job whose pod was deleted is found", reopened.findJob(1), false)
		wantEqual(t, "the job that the survivor has is found", reopened.findJob(2), true)
	})
}
