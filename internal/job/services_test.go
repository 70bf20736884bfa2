package job

import (
	"fmt"
	"strings"
	"testing"
)

func TestEachLineOfAServiceIsShownOnceAndMasked(t *testing.T) {
	record, cursor := Record{Masks: []string{"hunter2hunter2"}}, ServiceLogCursor{}
	var lines []byte
	for second, text := range []string{"password hunter2hunter2", "ready"} {
		lines = fmt.Appendf(lines, "2030-01-01T00:00:0%d.000000000Z %s\n", second, text)
		encoded := record.EncodeServiceLogs([]ServiceLog{{"db", lines}, {"quiet", nil}})
		want := "[service:db] " + strings.Replace(text, "hunter2hunter2", "[MASKED]", 1) + "\n"
		if got := cursor.Advance(encoded) + cursor.Advance(encoded); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAChattyServiceKeepsItsNewestWholeLines(t *testing.T) {
	const line = "2030-01-01T00:00:00Z text\n"
	encoded := Record{}.EncodeServiceLogs([]ServiceLog{{"db", []byte(strings.Repeat(line, 20_000) + "2030-01-01T00:00:01Z last\n")}})
	if len(encoded) > maxServiceLogs || !strings.HasPrefix(encoded, "db "+line) || !strings.HasSuffix(encoded, " last\n") {
		t.Errorf("got %d bytes, beginning %.40q", len(encoded), encoded)
	}
}
