package manager

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

// watched is what became of a job, in whole seconds since the watch began.
type watched struct {
	Heartbeats []int
	StoppedAt  int
	Cause      string
}

// watchJob runs a watchdog until it stops the job.
func watchJob(t *testing.T, age, timeout, prepareTimeout time.Duration, started bool, answer func(context.Context) (gitlab.Reply, error)) (got watched) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		ctx, stop := context.WithCancelCause(t.Context())
		watch := jobWatchdog{
			record: job.Record{Accepted: began.Add(-age), Deadline: began.Add(timeout - age)}, prepareTimeout: prepareTimeout, stop: stop,
			delay: func() job.Delay { return job.Delay{} },
			update: func(ctx context.Context, _ gitlab.Update) (gitlab.Reply, error) {
				got.Heartbeats = append(got.Heartbeats, int(time.Since(began).Seconds()))
				return answer(ctx)
			},
		}
		var running sync.WaitGroup
		agentStarted := watch.start(ctx, &running)
		if started {
			time.Sleep(time.Second)
			agentStarted()
		}
		running.Wait()
		got.StoppedAt, got.Cause = int(time.Since(began).Seconds()), context.Cause(ctx).Error()
	})
	return got
}

func TestWatchdog(t *testing.T) {
	const second = time.Second
	running := func(context.Context) (gitlab.Reply, error) { return gitlab.Reply{Status: gitlab.Running}, nil }
	failing := func(code int, retryAfter string) func(context.Context) (gitlab.Reply, error) {
		return func(context.Context) (gitlab.Reply, error) { return gitlab.Reply{}, refusal(code, retryAfter) }
	}
	intercepted := func(code int) func(context.Context) (gitlab.Reply, error) {
		return func(context.Context) (gitlab.Reply, error) { return gitlab.Reply{}, proxyPage(code) }
	}
	untilTokenExpiry := watched{[]int{120, 130, 150, 180, 210, 240, 270, 300, 330, 360, 390}, 400, "1m40s"}
	for _, test := range []struct {
		name                         string
		age, timeout, prepareTimeout time.Duration
		started                      bool
		answer                       func(context.Context) (gitlab.Reply, error)
		want                         watched
	}{
		{
			name: "a waiting job settles to two heartbeats a minute, and times out on time", timeout: 140 * second, answer: running,
			want: watched{[]int{5, 15, 35, 65, 95, 125}, 140, "2m20s"},
		},
		{
			name: "prepare_timeout falls between heartbeats", timeout: time.Hour, prepareTimeout: 40 * second, answer: running,
			want: watched{[]int{5, 15, 35}, 40, "prepare_timeout"},
		},
		{
			name: "Retry-After delays heartbeats and no deadline", timeout: time.Hour, prepareTimeout: 40 * second, answer: failing(http.StatusTooManyRequests, "200"),
			want: watched{[]int{5}, 40, "prepare_timeout"},
		},
		{
			name: "a heartbeat that hangs delays no deadline", timeout: 8 * second, prepareTimeout: time.Hour,
			answer: func(ctx context.Context) (gitlab.Reply, error) {
				<-ctx.Done()
				return gitlab.Reply{}, ctx.Err()
			},
			want: watched{[]int{5}, 8, "8s"},
		},
		{
			name: "an early cancel is heard soon", timeout: time.Hour,
			answer: func(context.Context) (gitlab.Reply, error) { return gitlab.Reply{Status: gitlab.Canceling}, nil },
			want:   watched{[]int{5}, 5, job.Canceled().Error()},
		},
		{
			name: "an adopted job that runs is past prepare_timeout and left to its own", age: 100 * second, timeout: 200 * second, prepareTimeout: 10 * second,
			started: true, answer: running,
			want: watched{[]int{120, 125, 130}, 130, "3m20s"},
		},
		{
			name: "an overdue agent is left alone while GitLab is away", timeout: 100 * second, started: true, answer: failing(http.StatusBadGateway, ""),
			want: untilTokenExpiry,
		},
		{
			name: "an overdue agent is left alone while a proxy says 403", timeout: 100 * second, started: true, answer: intercepted(http.StatusForbidden),
			want: untilTokenExpiry,
		},
		{
			name: "an overdue agent is left alone while a proxy says 200", timeout: 100 * second, started: true, answer: intercepted(http.StatusOK),
			want: untilTokenExpiry,
		},
		{
			name: "Retry-After delays an overdue job's heartbeats", timeout: 100 * second, started: true, answer: failing(http.StatusTooManyRequests, "200"),
			want: watched{[]int{120, 320}, 400, "1m40s"},
		},
		{
			name: "GitLab's 403 stops a waiting job", timeout: time.Hour, answer: failing(http.StatusForbidden, ""),
			want: watched{[]int{5}, 5, job.Canceled().Error()},
		},
		{
			name: "a proxy's 403 does not", timeout: 40 * second, answer: intercepted(http.StatusForbidden),
			want: watched{[]int{5, 15, 35}, 40, "40s"},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			got := watchJob(t, test.age, test.timeout, test.prepareTimeout, test.started, test.answer)
			if strings.Contains(got.Cause, test.want.Cause) {
				got.Cause = test.want.Cause
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
