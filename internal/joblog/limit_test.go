package joblog

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestLogPastItsLimitKeepsItsStartItsEndAndTheVerdict(t *testing.T) {
	bothWays(t, func(t *testing.T, timestamps bool) {
		l, r := newLog(Options{Timestamps: timestamps, Limit: 1000, Secrets: []string{"hunter2"}})
		out := l.Stream(Commands, Stdout)
		for i := range 5000 {
			write(out, fmt.Sprintf("line %d\n", i))
		}
		l.Warnf("late")
		write(out, "fatal: hunter2")
		l.Finish()
		l.Finish()
		write(out, "straggler\n")
		l.Errorf("Job failed")
		want := regexp.MustCompile(`^line 0\n(line \d\d?\d?\n)+WARNING: .*exceeded limit of 1000 bytes.*output_limit.*\n` +
			`(line 4\d{3}\n){30,}WARNING: late\nfatal: \[MASKED\]\nERROR: Job failed\n$`)
		if !want.MatchString(r.visible()) {
			t.Errorf("got:\n%s", r.visible())
		}
	})
}

func TestLimitCountsWhatTheLogAlreadyHolds(t *testing.T) {
	for _, c := range []struct {
		name    string
		written int64
		want    string
	}{
		{"a log that just fits has no notice", 95, `^1234\nend\n$`},
		{"one byte more brings the notice", 96, `^WARNING: .*\n1234\nend\n$`},
		{"a log that was cut off before gets no second notice", 300, `^1234\nend\n$`},
		{"a log that has used up the margin gets only the verdict", 100 + maxOverrun, `^end\n$`},
	} {
		t.Run(c.name, func(t *testing.T) {
			l, r := newLog(Options{Limit: 100, Written: c.written})
			write(l.Stream(Commands, Stdout), "1234\n")
			l.Finish()
			l.Printf("end")
			if !regexp.MustCompile(c.want).MatchString(r.visible()) {
				t.Errorf("got %q, want %s", r.visible(), c.want)
			}
		})
	}
}

func TestNoSectionHidesTheNoticeOrTheTail(t *testing.T) {
	bothWays(t, func(t *testing.T, timestamps bool) {
		l, r := newLog(Options{Timestamps: timestamps, Sections: true, Limit: 1000})
		out := l.Stream(Commands, Stdout)
		l.Section("closed", "Closed")()
		end := l.Section("stage", "Stage")
		write(out, "\x1b[0Ksection_start:1:mine[collapsed=true]\r\x1b[0KMine\n", strings.Repeat("filler\n", 1000))
		end()
		l.Section("late", "Late")
		l.Finish()

		before, after, _ := strings.Cut(r.String(), "exceeded limit")
		var edges []string
		for _, m := range markerPattern.FindAllStringSubmatch(before, -1) {
			edges = append(edges, m[1]+" "+m[2])
		}
		want := "start closed, end closed, start stage, start mine, end mine, end stage"
		if got := strings.Join(edges, ", "); got != want {
			t.Errorf("markers before the notice: %s, want %s", got, want)
		}
		if strings.Contains(after, "section_") || !strings.HasSuffix(r.visible(), "filler\nLate\n") {
			t.Errorf("after the notice: %q", after)
		}
	})
}

func TestAnyOutputStaysWithinTheMargin(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, timestamps bool) {
		for seed := range uint64(200) {
			random := rand.New(rand.NewPCG(seed, 5))
			limit := 1 + random.IntN(8000)
			l, r := newLog(Options{Timestamps: timestamps, Sections: true, Limit: int64(limit)})
			out := l.Stream(Commands, Stdout)
			for i := range random.IntN(60) {
				l.Section(fmt.Sprint("section", i), "Title")
			}
			for total := 0; total <= limit; {
				text := strings.Repeat("☃", random.IntN(1<<random.IntN(13))) + []string{"", "\r", "\n"}[random.IntN(3)]
				write(out, text)
				total += len(text)
			}
			write(out, "the cause")
			l.Finish()

			log := r.String()
			switch {
			case len(log) >= limit+3<<10:
				t.Fatalf("seed %d: %d bytes for a limit of %d", seed, len(log), limit)
			case strings.Count(log, "exceeded limit") != 1:
				t.Fatalf("seed %d: not exactly one notice", seed)
			case !utf8.ValidString(log) || timestamps && !records.MatchString(log):
				t.Fatalf("seed %d: a character or a record is split", seed)
			case !strings.HasSuffix(r.visible(), "the cause\n") || !strings.Contains(r.visible(), "when it ends.\n"):
				t.Fatalf("seed %d: the log ends in %q", seed, log[max(0, len(log)-300):])
			}
		}
	})
}
