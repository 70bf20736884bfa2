package config

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/pelletier/go-toml/v2"

	"github.com/berth-ci/berth/internal/textfile"
)

var fuzzSeeds = []string{
	shellEntry + "[runners.cache]\nType = 's3'\ns3 = {BucketName = 'b'}\n# end",
	kubernetesEntry + "node_tolerations.a = ''\npull_policy = ['never']\n[[runners.kubernetes.services]]\nname = \"\"\"\r\n\"\"\"",
	"runners = [{url = 1, feature_flags = []}, 2]\n[session_server]",
	"a = 1\nrunners = [\n]\nb = 2",
	"\ufeff[[Runners]]\r\n\tToken = 'a' # mine\r\n\ttoken_expires_at = 2029-02-01T00:00:00Z\r\n[other]\r\nx = 1\r\n[Runners.docker]\r\n",
	"[[runners]]\ntoken = 'a'\n\n# second\n[[runners]]\n'token' = '''b'''\n[[runners]]\ntoken = \"a\"",
	"[[runners]]\nToken = 'a'\nTOKEN = 'b'\n",
}

func FuzzAnyFileIsReadOrRefused(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if config, _, err := Parse("config.toml", []byte(text)); (config == nil) == (err == nil) {
			t.Fatalf("got %v and %v", config, err)
		}
		Examine("config.toml", []byte(text), ExamineOptions{Purpose: ForCheck}).Findings()
	})
}

// FuzzAnEditChangesNothingElse compares what the TOML library reads before and after each kind of edit.
func FuzzAnEditChangesNothingElse(f *testing.F) {
	path := filepath.Join(f.TempDir(), "config.toml")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		f.Fatal(err)
	}
	for i, seed := range fuzzSeeds {
		f.Add(seed, uint8(i+1), "glrt-\"new\"\\\n")
	}
	f.Fuzz(func(t *testing.T, text string, chosen uint8, token string) {
		file, err := newFile(path, []byte(text))
		if err != nil || file.CheckEditable() != nil {
			return
		}
		checkAppend(t, *file)
		checkRemove(t, *file, chosen)
		if len(file.Entries) > 0 && utf8.ValidString(token) {
			checkSetToken(t, *file, file.Entries[int(chosen)%len(file.Entries)], token)
		}
	})
}

// tomlValues is a file as the TOML library reads it.
type tomlValues struct {
	Entries []any
	Others  map[string]any
}

func valuesOf(t *testing.T, data []byte) (values tomlValues) {
	t.Helper()
	if err := toml.Unmarshal(textfile.Decode(data), &values.Others); err != nil {
		t.Fatalf("%q: %v", data, err)
	}
	for _, key := range slices.Sorted(maps.Keys(values.Others)) {
		if entries, isList := values.Others[key].([]any); isList && strings.EqualFold(key, "runners") {
			values.Entries = append(values.Entries, entries...)
			delete(values.Others, key)
		}
	}
	return values
}

func expectValues(t *testing.T, edit string, err error, want tomlValues, file File) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", edit, err)
	}
	if diff := cmp.Diff(want, valuesOf(t, file.Bytes()), cmpopts.EquateEmpty(), cmpopts.EquateNaNs()); diff != "" {
		t.Fatalf("%s left %q (-want +got):\n%s", edit, file.Bytes(), diff)
	}
}

func checkAppend(t *testing.T, file File) {
	t.Helper()
	before, hadEntries := file.doc.text, len(file.Entries) > 0
	want := valuesOf(t, file.Bytes())
	want.Entries = append(want.Entries, valuesOf(t, []byte(sampleText)).Entries...)
	err := file.Append(sampleDraft(t))
	expectValues(t, "Append", err, want, file)
	if hadEntries && !bytes.HasPrefix(file.doc.text, before) {
		t.Fatalf("Append changed the text before its entry: %q", file.doc.text)
	}
}

// checkRemove removes the entries whose bits are set in chosen.
func checkRemove(t *testing.T, file File, chosen uint8) {
	t.Helper()
	before := valuesOf(t, file.Bytes())
	want := tomlValues{Others: before.Others}
	toRemove := map[int]bool{}
	for i, entry := range file.Entries {
		toRemove[entry.Line] = chosen>>(i%8)&1 == 1
		if !toRemove[entry.Line] {
			want.Entries = append(want.Entries, before.Entries[i])
		}
	}
	err := file.Remove(func(entry Entry) bool { return toRemove[entry.Line] })
	expectValues(t, "Remove", err, want, file)
}

// checkSetToken also demands that a token which is said to be editable can be saved, since GitLab has dropped the old one by then.
func checkSetToken(t *testing.T, file File, rotated Entry, token string) {
	t.Helper()
	issued := IssuedToken{token, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2030, 2, 1, 0, 0, 0, 0, time.UTC)}
	want := valuesOf(t, file.Bytes())
	for i, entry := range file.Entries {
		if entry.Token != rotated.Token {
			continue
		}
		if file.CheckTokenEditable(entry) != nil {
			return
		}
		table := want.Entries[i].(map[string]any)
		for key, value := range map[string]any{"token": token, "token_obtained_at": issued.ObtainedAt, "token_expires_at": issued.ExpiresAt} {
			if old := entry.node.child(key); old != nil {
				delete(table, old.name) // it may be in other letter case
			}
			table[key] = value
		}
	}
	err := file.SetToken(rotated.Token, issued)
	expectValues(t, "SetToken", err, want, file)
}

func TestEditsThatWouldGoWrongAreRefused(t *testing.T) {
	t.Run("a removal that would put an ignored entry to use", func(t *testing.T) {
		err := mustOpen(t, "[[runners]]\ntoken = 'a'\n[[Runners]]\ntoken = 'b'\n").Remove(func(Entry) bool { return true })
		if err == nil || !strings.Contains(err.Error(), "config.toml:3: Runners: line 1") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a new token whose time could not be saved", func(t *testing.T) {
		file := mustOpen(t, "[[runners]]\ntoken = 'a'\n[runners.token_expires_at]\n")
		if err := file.CheckTokenEditable(file.Entries[0]); err == nil || !strings.Contains(err.Error(), "token_expires_at is a table") {
			t.Errorf("got %v", err)
		}
	})
}
