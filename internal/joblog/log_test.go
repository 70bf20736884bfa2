package joblog

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

const stamp = "2026-03-04T10:15:02.041337Z "

func clock() time.Time {
	return time.Date(2026, 3, 4, 11, 15, 2, 41337999, time.FixedZone("", 3600))
}

// A recorder keeps each write that a log makes.
type recorder struct{ writes []string }

func (r *recorder) Write(p []byte) (int, error) {
	r.writes = append(r.writes, string(p))
	return len(p), nil
}

func (r *recorder) String() string { return strings.Join(r.writes, "") }

var (
	header     = regexp.MustCompile(`\n?\d{4}-\d\d-\d\dT[\d:.]{15}Z [0-9a-f]{2}[OE][ +]`)
	records    = regexp.MustCompile(`^(\S{27} [0-9a-f]{2}[OE][ +].*\n)+$`)
	decoration = regexp.MustCompile(`\x1b\[[\d;]*[mK]|section_(start|end):\d+:\S+?\r`)
)

// visible returns the log as a reader sees it.
func (r *recorder) visible() string {
	text := r.String()
	if records.MatchString(text) {
		text = header.ReplaceAllStringFunc(text, func(h string) string {
			if h[0] != '\n' || h[len(h)-1] == '+' {
				return ""
			}
			return "\n"
		})
	}
	return decoration.ReplaceAllString(text, "")
}

func newLog(o Options) (*Log, *recorder) {
	r := &recorder{}
	o.Now = clock
	return New(r, o), r
}

func write(s *Stream, pieces ...string) {
	for _, piece := range pieces {
		_, _ = io.WriteString(s, piece)
	}
}

func bothWays(t *testing.T, test func(t *testing.T, timestamps bool)) {
	t.Helper()
	t.Run("with timestamps", func(t *testing.T) { test(t, true) })
	t.Run("without timestamps", func(t *testing.T) { test(t, false) })
}

func TestRecords(t *testing.T) {
	stamped := Options{Timestamps: true, Sections: true, Secrets: []string{"hunter2"}}
	bare := Options{Secrets: []string{"hunter2"}}
	for _, c := range []struct {
		name    string
		options Options
		run     func(l *Log, out *Stream)
		want    []string // the writes, with @ for the time
	}{
		{
			"the lines of one write go out together, and an unfinished one waits", stamped,
			func(_ *Log, out *Stream) { write(out, "a\n\nb", "c", "\nd") },
			[]string{"@01O a\n@01O \n", "@01O bc\n"},
		},
		{
			"a carriage return shows progress at once", stamped,
			func(l *Log, _ *Stream) { write(l.Stream(0x0f, Stderr), "40%\r", "100%\n") },
			[]string{"@0fE 40%\r\n", "@0fE+100%\n"},
		},
		{
			"an interrupted line goes on as a new line", stamped,
			func(l *Log, out *Stream) { write(out, "a\r"); l.Printf("note"); write(out, "b\n") },
			[]string{"@01O a\r\n", "@00O note\n", "@01O b\n"},
		},
		{
			"Flush gives up what was held and ends the line", stamped,
			func(_ *Log, out *Stream) { write(out, "a hunt"); out.Flush(); out.Flush(); write(out, "hunter2\n") },
			[]string{"@01O a hunt\n", "@01O [MASKED]\n"},
		},
		{
			"each stream is masked by itself", stamped,
			func(l *Log, out *Stream) {
				write(out, "hun")
				write(l.Stream(Commands, Stderr), "x\n")
				write(l.Stream(Commands, Stdout), "ter2\n")
			},
			[]string{"@01E x\n", "@01O [MASKED]\n"},
		},
		{
			"Finish flushes every stream", stamped,
			func(l *Log, out *Stream) { write(out, "a"); write(l.Stream(Commands, Stderr), "b"); l.Finish() },
			[]string{"@01O a\n@01E b\n"},
		},
		{
			"markers add no line of their own, and a section ends once", stamped,
			func(l *Log, _ *Stream) { end := l.Section("a b", "Title"); end(); end(); l.Printf("next") },
			[]string{
				"@00O section_start:1772619302:a_b\r\x1b[0K\x1b[36;1mTitle\x1b[0;m\n",
				"@00O section_end:1772619302:a_b\r\x1b[0K\n", "@00O+next\n",
			},
		},
		{
			"without sections only the title remains", bare,
			func(l *Log, _ *Stream) { l.Section("a", "100% hunter2")() },
			[]string{"\x1b[36;1m100% [MASKED]\x1b[0;m\n"},
		},
		{
			"without timestamps text goes out at once", bare,
			func(_ *Log, out *Stream) { write(out, "wait hun", "gry \xc3", "\xa9"); out.Flush() },
			[]string{"wait ", "hungry ", "é", "\n"},
		},
		{
			"messages are masked and coloured line by line", bare,
			func(l *Log, _ *Stream) {
				l.Successf("ok")
				l.Warnf("a %s\nb\n", "hunter2")
				l.Errorf("glrt-%d", 1)
			},
			[]string{
				"\x1b[32;1mok\x1b[0;m\n",
				"\x1b[0;33mWARNING: a [MASKED]\x1b[0;m\n\x1b[0;33mb\x1b[0;m\n",
				"\x1b[31;1mERROR: glrt-[MASKED]\x1b[0;m\n",
			},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			l, r := newLog(c.options)
			c.run(l, l.Stream(Commands, Stdout))
			var got []string
			for _, w := range r.writes {
				got = append(got, strings.ReplaceAll(w, stamp, "@"))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("writes (-want +got):\n%s", diff)
			}
		})
	}
}

func TestMessagesAreWholeLines(t *testing.T) {
	bothWays(t, func(t *testing.T, timestamps bool) {
		l, r := newLog(Options{Timestamps: timestamps, Sections: true})
		out := l.Stream(Commands, Stdout)
		end := l.Section("one", "First")
		write(out, "10%\r")
		l.Printf("Between")
		write(out, "20%\r")
		end()
		l.Section("two", "Second")()
		l.Finish()
		l.Successf("Job succeeded")
		if got, want := r.visible(), "First\n10%\r\nBetween\n20%\r\nSecond\nJob succeeded\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestReaderSeesTheMaskedTextHoweverItWasWritten(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, timestamps bool) {
		pieces := []string{"\n", "\r", "a", "☃", "😀", "se", "cret\né", strings.Repeat("é☃", 1000)}
		secrets := []string{"secret\né"}
		for seed := range uint64(100) {
			random := rand.New(rand.NewPCG(seed, 4))
			var drawn strings.Builder
			for range 30 {
				drawn.WriteString(pieces[random.IntN(len(pieces))])
			}
			text := drawn.String() + "."
			l, r := newLog(Options{Timestamps: timestamps, Secrets: secrets})
			for rest, most := text, 4<<random.IntN(14); rest != ""; {
				n := min(random.IntN(most), len(rest))
				write(l.Stream(Commands, Stdout), rest[:n])
				rest = rest[n:]
			}
			l.Finish()
			if r.visible() != Mask(text, secrets, nil)+"\n" {
				t.Fatalf("seed %d: the text changed on its way", seed)
			}
			for _, w := range r.writes {
				if !utf8.ValidString(w) || timestamps && !records.MatchString(w) {
					t.Fatalf("seed %d: a write splits a character or a record: %q", seed, w)
				}
			}
		}
	})
}

func TestEndlessLineNeedsLittleMemory(t *testing.T) {
	for _, c := range []struct {
		name, unit string
		limit      int64
	}{
		{"of plain text", "x", 0},
		{"of one token", "glpat-", 0},
		{"of a secret that overlaps itself", "ab", 0},
		{"past the limit", "x", 100},
	} {
		t.Run(c.name, func(t *testing.T) {
			text := []byte(strings.Repeat(c.unit, 8<<20/len(c.unit)))
			w := &countingWriter{}
			s := New(w, Options{Timestamps: true, Secrets: []string{"abab"}, Limit: c.limit}).Stream(Commands, Stdout)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, _ = s.Write(text)
			runtime.ReadMemStats(&after)
			if used := after.TotalAlloc - before.TotalAlloc; used > 2<<20 || w.largest > 2*maxBatch {
				t.Errorf("allocated %d bytes, and wrote %d at once", used, w.largest)
			}
		})
	}
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	l, r := newLog(Options{Timestamps: true, Secrets: []string{"hunter2"}})
	var writers sync.WaitGroup
	for n := range StreamID(4) {
		writers.Go(func() {
			for i := range 200 {
				write(l.Stream(n, Stdout), "hun", "ter2\n")
				write(l.Stream(9, Stderr), "shared\n")
				l.Stream(9, Stderr).Flush()
				l.Printf("message %d", i)
			}
		})
	}
	writers.Wait()
	for _, line := range []string{" [MASKED]\n", " shared\n", " message "} {
		if got := strings.Count(r.String(), line); got != 800 {
			t.Errorf("%d lines hold %q, want 800", got, line)
		}
	}
}

type failingWriter struct{ calls int }

func (w *failingWriter) Write([]byte) (int, error) {
	w.calls++
	return 0, fmt.Errorf("write %d: %w", w.calls, io.ErrClosedPipe)
}

func TestWriterErrorIsKeptFromTheJob(t *testing.T) {
	l := New(&failingWriter{}, Options{})
	for range 2 {
		if n, err := l.Stream(Commands, Stdout).Write([]byte("a\n")); n != 2 || err != nil {
			t.Errorf("Write = %d, %v", n, err)
		}
	}
	if err := l.Err(); !errors.Is(err, io.ErrClosedPipe) || !strings.HasPrefix(err.Error(), "write 1") {
		t.Errorf("Err = %v, want the first error", err)
	}
}
