package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestWhenATokenIsDueForRotation(t *testing.T) {
	day := func(n int) time.Time { return time.Date(2030, 1, n, 0, 0, 0, 0, time.UTC) }
	for name, c := range map[string]struct{ obtained, expires, want time.Time }{
		"after three quarters of its lifetime": {day(1), day(9), day(7)},
		"never, if it does not expire":         {day(1), time.Time{}, time.Time{}},
		"not at once, if the clock is wrong":   {day(9), day(1), day(9).Add(time.Hour)},
	} {
		if got := (&Runner{TokenObtainedAt: c.obtained, TokenExpiresAt: c.expires}).RotateAt(); !got.Equal(c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
	if got := (&Runner{TokenExpiresAt: day(9)}).RotateAt(); got.IsZero() || got.Year() > 2000 {
		t.Errorf("a token of unknown age is due at %v", got)
	}
}

func TestSetTokenChangesOnlyTheTokenAndItsTimes(t *testing.T) {
	issued := IssuedToken{"new", time.Date(2030, 1, 1, 1, 0, 0, 5, time.FixedZone("", 3600)), time.Date(2030, 2, 1, 0, 0, 0, 0, time.UTC)}
	const obtained, expires = "token_obtained_at = 2030-01-01T00:00:00Z", "token_expires_at = 2030-02-01T00:00:00Z"
	const saved = "[[runners]]\ntoken = \"new\"\n" + obtained + "\n" + expires + "\n"
	for name, c := range map[string]struct{ before, after string }{
		"in place, with comments": {
			"# old\n[[runners]]\n  token_expires_at=2029-02-01T00:00:00Z # soon\n  token = 'old' # mine\n  token_obtained_at = 2029-01-01T00:00:00Z\n  [runners.x]\n  token = 'old'\n",
			"# old\n[[runners]]\n  " + expires + " # soon\n  token = \"new\" # mine\n  " + obtained + "\n  [runners.x]\n  token = 'old'\n",
		},
		"from Windows, without the times": {
			"\ufeff[[runners]]\r\n\tToken = 'old'\r\n\tname = 'a'\r\n",
			"\ufeff[[runners]]\r\n\ttoken = \"new\"\r\n\t" + obtained + "\r\n\t" + expires + "\r\n\tname = 'a'\r\n",
		},
		"without a last line break": {"[[runners]]\ntoken = 'old'", saved},
		"in each entry that has it": {
			"[[runners]]\ntoken = 'old'\n[[runners]]\ntoken = 'other'\n[[runners]]\ntoken = 'old'\n",
			saved + "[[runners]]\ntoken = 'other'\n" + saved,
		},
	} {
		file, err := newFile("config.toml", []byte(c.before))
		if err == nil {
			err = file.SetToken("old", issued)
		}
		if err != nil || string(file.Bytes()) != c.after {
			t.Errorf("%s: got %v, and %q, want %q", name, err, file.Bytes(), c.after)
		}
	}
}

func TestRewritingAFileInPlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.toml")
	const old = "the old text"
	for _, text := range []string{"short", "the new text", strings.Repeat("a longer text", 1000)} {
		if err := os.WriteFile(path, []byte(old), 0o600); err != nil {
			t.Fatal(err)
		}
		err := rewrite(path, []byte(text), int64(len(old)))
		if got, _ := os.ReadFile(path); err != nil || string(got) != text {
			t.Errorf("got %v and %.40q, want %.40q", err, got, text)
		}
	}
}
