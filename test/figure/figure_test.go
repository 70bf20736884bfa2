package figure

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRecordedFiguresComeOutAsTables(t *testing.T) {
	path := filepath.Join(t.TempDir(), "figures")
	t.Setenv("BERTH_FIGURES", path)
	Record(t, "Speed", "Start", "Berth", "%.2f s", 0.851)
	Record(t, "Size", "a | b", "Result", "one\ntwo")
	Record(t, "Speed", "End", "Other", "%d s", 4)
	Record(t, "Speed", "Start", "Other", "%d s", 3)
	Record(t, "Speed", "End", "Other", "%d s", 5)

	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	figures, err := Read(file)
	if err != nil {
		t.Fatal(err)
	}
	const want = `## Speed

| Measure | Berth | Other |
|---|---|---|
| Start | 0.85 s | 3 s |
| End | | 4 s; 5 s |

## Size

| Measure | Result |
|---|---|
| a \| b | one two |
`
	if got := Markdown(figures); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestACutFileIsRefused(t *testing.T) {
	_, err := Read(strings.NewReader(`{"Table": "a"}` + "\n" + `{"Tab`))
	if err == nil || !strings.Contains(err.Error(), "figure 2") {
		t.Errorf("got %v, want an error that names the second figure", err)
	}
}
