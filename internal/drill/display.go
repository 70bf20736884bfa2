package drill

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	frameInterval = 100 * time.Millisecond
	// reminderInterval is how often plain output shows that a slow check is still going.
	reminderInterval = 10 * time.Second
)

// The parameters of ANSI's "select graphic rendition".
const (
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

var stateLabels = [...]struct{ word, colour string }{
	waiting:     {"", faint},
	running:     {"...", yellow},
	passed:      {"ok", green},
	failed:      {"FAIL", red},
	skipped:     {"skip", faint},
	interrupted: {"stop", faint},
}

// Display shows a drill's progress: redrawn on a terminal, and otherwise as plain lines.
type Display struct {
	out io.Writer
	// terminal is nil for plain lines.
	terminal *os.File
	colour   bool
	// tenths is how much of a fleet's load plain lines have reported.
	tenths int

	mu sync.Mutex
	// drawn counts the rows above the cursor that the next frame replaces.
	drawn int
}

// NewDisplay returns a display that writes to out. It honours NO_COLOR and TERM=dumb.
func NewDisplay(out io.Writer) *Display {
	d := &Display{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		d.terminal = file
		d.colour = os.Getenv("NO_COLOR") == ""
	}
	return d
}

// Above wraps a writer of whole lines, such as a log's, so that they appear above the progress rows on the same terminal.
func (d *Display) Above(w io.Writer) io.Writer { return aboveWriter{d, w} }

type aboveWriter struct {
	display *Display
	w       io.Writer
}

func (a aboveWriter) Write(p []byte) (int, error) {
	a.display.mu.Lock()
	defer a.display.mu.Unlock()
	fmt.Fprint(a.display.out, a.display.eraseLocked())
	return a.w.Write(p)
}

func (d *Display) printf(format string, args ...any) { fmt.Fprintf(d.Above(d.out), format, args...) }

// eraseLocked returns the escape codes that remove the last frame.
func (d *Display) eraseLocked() string {
	rows := d.drawn
	d.drawn = 0
	if rows == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", rows)
}

func (d *Display) paint(colour, text string) string {
	if !d.colour {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

// follow shows the checks' progress until stop is called.
func (d *Display) follow(runs []*checkRun) (stop func()) {
	show := d.redraw
	if d.terminal == nil {
		show = (&plainLines{display: d, reminded: map[*checkRun]time.Time{}, ended: map[*checkRun]bool{}}).add
	}
	var (
		drawing sync.WaitGroup
		done    = make(chan struct{})
	)
	drawing.Go(func() {
		for {
			select {
			case <-time.After(frameInterval):
				show(runs)
			case <-done:
				show(runs)
				return
			}
		}
	})
	return func() {
		close(done)
		drawing.Wait()
		d.mu.Lock()
		defer d.mu.Unlock()
		d.drawn = 0 // the last frame stays
	}
}

func (d *Display) redraw(runs []*checkRun) {
	columns, _, _ := term.GetSize(int(d.terminal.Fd()))
	var rows []string
	for _, t := range runs {
		status := t.status()
		status.detail = shorten(status.detail, cmp.Or(columns, 80)-len(fmt.Sprintf(rowFormat, "", "", "", "")))
		rows = append(rows, strings.TrimSuffix(d.row(t.name, status), "\n"))
	}
	d.frame(rows)
}

// frame draws the rows in place of the last frame. Line wrapping is turned off, since it would falsify the count of rows.
func (d *Display) frame(rows []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fmt.Fprint(d.out, d.eraseLocked(), "\x1b[?7l", strings.Join(rows, "\n"), "\n\x1b[?7h")
	d.drawn = len(rows)
}

// shorten returns the start of text's first line.
func shorten(text string, room int) string {
	text, _, _ = strings.Cut(text, "\n")
	if letters := []rune(text); len(letters) > room {
		return string(letters[:max(room-3, 0)]) + "..."
	}
	return text
}

const rowFormat = "  %-4s  %-9s  %7s  %s\n"

func (d *Display) row(name string, status checkStatus) string {
	var took string
	switch status.state {
	case running:
		took = formatSeconds(time.Since(status.began))
	case passed, failed:
		took = formatSeconds(status.ended.Sub(status.began))
	}
	mark := stateLabels[status.state]
	return fmt.Sprintf(rowFormat, d.paint(mark.colour, fmt.Sprintf("%-4s", mark.word)), name, took, status.detail)
}

// plainLines is the output without a terminal. It prints each check's end, and at intervals what a slow one is waiting for.
type plainLines struct {
	display  *Display
	reminded map[*checkRun]time.Time
	ended    map[*checkRun]bool
}

func (p *plainLines) add(runs []*checkRun) {
	for _, t := range runs {
		switch status := t.status(); {
		case status.state == waiting, p.ended[t]:
		case status.state != running:
			p.ended[t] = true
			p.display.printf("%s", p.display.row(t.name, status))
		case time.Since(cmp.Or(p.reminded[t], status.began)) > reminderInterval, t.essential && p.reminded[t].IsZero():
			p.reminded[t] = time.Now()
			p.display.printf("%s", p.display.row(t.name, status))
		}
	}
}
