package status

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOverdueRequestsOfAllManagersAreShown(t *testing.T) {
	withOverdue := func(systemID string, count int) Report {
		report := NewReport(systemID, Running)
		report.Runners = []Runner{{Name: "linux", OverdueRequests: count}}
		return report
	}
	merged := Merge(withOverdue("a", 1), withOverdue("b", 2))

	var table strings.Builder
	if err := WriteTable(&table, merged, TableOptions{}); err != nil {
		t.Fatal(err)
	}
	page := httptest.NewRecorder()
	servePage(page, merged)
	for _, shown := range []string{table.String(), page.Body.String()} {
		if want := "overdue and still open: 3"; !strings.Contains(shown, want) {
			t.Errorf("want %q in:\n%s", want, shown)
		}
	}
}
