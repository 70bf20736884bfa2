package uplink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
)

// server is one job in GitLab, behind a proxy.
type server struct {
	mu sync.Mutex
	// proxy returns the error of an append that does not reach GitLab, and loses the answer to one that does.
	proxy func(data []byte) error
	loses func() bool

	log                 []byte
	status              gitlab.State
	appends, heartbeats int
	final               gitlab.Update
}

func (s *server) AppendLog(_ context.Context, offset int64, data []byte, _ bool) (gitlab.Reply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.appends++
	if s.proxy != nil {
		if err := s.proxy(data); err != nil {
			return gitlab.Reply{}, err
		}
	}
	if offset == int64(len(s.log)) {
		s.log = append(s.log, data...)
	}
	if s.loses != nil && s.loses() {
		return gitlab.Reply{}, &gitlab.NetworkError{Err: io.EOF}
	}
	return gitlab.Reply{Status: s.status, LogSize: int64(len(s.log)), Interval: defaultInterval}, nil
}

func (s *server) Update(context.Context, gitlab.Update) (gitlab.Reply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heartbeats++
	return gitlab.Reply{Status: s.status, Interval: defaultInterval}, nil
}

func (s *server) Finish(_ context.Context, final gitlab.Update) error {
	s.final = final
	return nil
}

func (s *server) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

func proxyAnswer(code int, header http.Header) error {
	return gitlab.NewStatusError(&http.Response{
		StatusCode: code, Header: header, Body: http.NoBody, Request: httptest.NewRequest(http.MethodPatch, "/trace", nil),
	})
}

func open(t *testing.T, s *server) *Uplink {
	t.Helper()
	u, err := Open(s, Options{ScratchDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(u.Close)
	return u
}

// start runs the uplink until the function that it returns is called.
func start(t *testing.T, u *Uplink) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { u.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func finish(t *testing.T, u *Uplink) {
	t.Helper()
	if err := u.Finish(t.Context(), gitlab.Update{State: gitlab.Success}); err != nil {
		t.Fatal(err)
	}
}

func numberedLines(from, to int) string {
	var text strings.Builder
	for number := from; number < to; number++ {
		fmt.Fprintf(&text, "line %d\n", number)
	}
	return text.String()
}

func TestASilentJobSettlesAtTwoHeartbeatsAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		stop := start(t, open(t, s))
		time.Sleep(time.Minute)
		s.change(func() { s.heartbeats = 0 })
		time.Sleep(10 * time.Minute)
		stop()
		if s.heartbeats != 20 {
			t.Errorf("%d heartbeats in ten minutes, want 20", s.heartbeats)
		}
	})
}

func TestAJobThatPrintsNeedsNoHeartbeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		u := open(t, s)
		stop := start(t, u)
		for range 60 {
			fmt.Fprintln(u, "working")
			time.Sleep(10 * time.Second)
		}
		stop()
		if s.heartbeats > 2 || s.appends != 60 {
			t.Errorf("%d heartbeats and %d appends, want at most 2, and 60", s.heartbeats, s.appends)
		}
	})
}

func TestACancelIsNoticedWhileTheLogIsThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{proxy: func([]byte) error {
			return proxyAnswer(http.StatusTooManyRequests, http.Header{"Retry-After": {"300"}})
		}}
		u := open(t, s)
		stop := start(t, u)
		fmt.Fprintln(u, "held back")
		time.Sleep(time.Minute)
		u.SendNow()
		s.change(func() { s.status = gitlab.Canceling })
		time.Sleep(maxInterval)
		stop()
		if u.Canceling.Err() == nil || s.appends != 1 {
			t.Fatalf("cancel noticed: %v; %d appends, want 1", u.Canceling.Err(), s.appends)
		}
		began := time.Now()
		finish(t, u)
		if took := time.Since(began); took > canceledLogTimeout {
			t.Errorf("the cancelled job's result waited %s for its log", took)
		}
	})
}

func TestAChunkThatIsTooLargeGoesInPieces(t *testing.T) {
	text := numberedLines(0, 20_000) + strings.Repeat("long ", 3000) + "\nend\n"
	s := &server{proxy: func(data []byte) error {
		if len(data) > 4<<10 {
			return proxyAnswer(http.StatusRequestEntityTooLarge, nil)
		}
		return nil
	}}
	u := open(t, s)
	fmt.Fprint(u, text)
	finish(t, u)
	if string(s.log) != text || s.final.Output.Bytesize != int64(len(text)) {
		t.Errorf("GitLab has %d of %d bytes, and was told %+v", len(s.log), len(text), s.final.Output)
	}
}

func TestALineThatIsAlwaysRefusedBecomesANotice(t *testing.T) {
	for _, code := range []int{http.StatusOK, http.StatusForbidden, http.StatusNotAcceptable, http.StatusRequestEntityTooLarge} {
		s := &server{proxy: func(data []byte) error {
			if bytes.Contains(data, []byte("DROP TABLE")) {
				return proxyAnswer(code, nil)
			}
			return nil
		}}
		u := open(t, s)
		fmt.Fprint(u, numberedLines(0, 700)+"DROP TABLE users\n"+numberedLines(700, 1000))
		finish(t, u)
		notice := u.warning(fmt.Sprint("17 bytes of the log are missing here: GitLab, or a proxy before it, keeps answering them with status ", code))
		if want := numberedLines(0, 700) + string(notice) + numberedLines(700, 1000); string(s.log) != want {
			t.Errorf("%d: GitLab has %d bytes, want %d with one notice", code, len(s.log), len(want))
		}
		if s.final.Output != (gitlab.Output{}) || s.appends > 60 {
			t.Errorf("%d: the final update has %+v after %d appends, want no checksum and few appends", code, s.final.Output, s.appends)
		}
	}
}

func TestABlockedLogDelaysTheResultOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{proxy: func([]byte) error { return proxyAnswer(http.StatusForbidden, nil) }}
		u := open(t, s)
		fmt.Fprintln(u, "never seen")
		began := time.Now()
		finish(t, u)
		if s.final.State != gitlab.Success || time.Since(began) != refusedLogTimeout || gitlab.StatusCode(u.LogErr()) != http.StatusForbidden {
			t.Errorf("state %q after %s, with the log's error %v", s.final.State, time.Since(began), u.LogErr())
		}
		if errors.Is(u.LogErr(), ErrEnded) {
			t.Error("a proxy's 403 ended the job")
		}
	})
}

func TestTheLogArrivesWholeThroughPassingRefusalsAndLostAnswers(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			refusals := 0
			s := &server{loses: func() bool { return random.IntN(4) == 0 }}
			// A refusal lasts for one to three calls, and then the proxy lets at least five through.
			s.proxy = func([]byte) error {
				refusals--
				if refusals < -5 && random.IntN(3) == 0 {
					refusals = 1 + random.IntN(3)
				}
				if refusals > 0 {
					return proxyAnswer([]int{400, 403, 413, 502}[random.IntN(4)], nil)
				}
				return nil
			}
			u := open(t, s)
			stop := start(t, u)
			for part := range 20 {
				fmt.Fprint(u, numberedLines(part*50, part*50+50))
				time.Sleep(2 * time.Second)
			}
			stop()
			finish(t, u)
			if want := numberedLines(0, 1000); string(s.log) != want || s.final.Output.Checksum == "" {
				t.Errorf("seed %d: GitLab has %d of %d bytes, with the checksum %q", seed, len(s.log), len(want), s.final.Output.Checksum)
			}
		})
	}
}
