package archive

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func TestSelect(t *testing.T) {
	root := project(t, ".env", "a.log", "[id].js", "out/run", "out/a/x.o", "out/a/y z", "out/pipe|", "src/b.log",
		"link -> out", "broken -> nowhere", "away -> ../outside")
	const out = "out,out/a,out/a/x.o,out/a/y z,out/run"
	for _, c := range []struct {
		name      string
		selection Selection
		want      string
	}{
		{"a folder comes with its contents, but no FIFO", paths("out"), out},
		{"a final slash changes nothing", paths("./out/"), out},
		{"a final doublestar includes its folder", paths("out/**"), out},
		{"a dot takes everything", paths("."), ".env,[id].js,a.log,away,broken,link," + out + ",src,src/b.log"},
		{"an absolute path may lead inside", paths(root.Name() + "/*.log"), "a.log"},
		{"a path may leave and come back", paths("../pro[ject]/src/../a.log"), "a.log"},
		{"a doublestar matches at any depth", paths("**/*.log"), "a.log,src/b.log"},
		{"a star matches hidden files", paths("*env"), ".env"},
		{"a folder that a wildcard finds is taken whole", paths("**/a"), "out/a,out/a/x.o,out/a/y z"},
		{"alternatives may hold slashes", paths("{out/run,src/*}"), "out/run,src/b.log"},
		{"special characters can be escaped", paths(`\[id\].js`), "[id].js"},
		{"overlapping patterns give each name once", paths("out/run", "out", "o?t/*"), out},
		{"links are taken as links", paths("link", "broken", "away/"), "away,broken,link"},
		{"wildcards do not lead through links", paths("*/run", "**/secret", "*/secret"), "out/run"},
		{"a link that is spelled out is followed inside the project", paths("link/r*"), "link/run"},
		{"files and FIFOs have no contents", paths("a.log/*", "a.log/**", "out/pipe/*", "out/pipe/x", "out/pipe"), ""},
		{"excluding a folder drops only its entry", Selection{Paths: []string{"src"}, Exclude: []string{"src/"}}, "src/b.log"},
		{"excludes are globs", Selection{Paths: []string{"out"}, Exclude: []string{root.Name() + "/out/a/**"}}, "out,out/run"},
		{"extra names are literal", Selection{Extra: []string{"[id].js", "*.log", "gone/x", "out/pipe", "out/pipe/x", "src/", ""}}, "[id].js,src"},
		{"excludes apply to extra names", Selection{Extra: []string{"a.log", ".env"}, Exclude: []string{"*.log"}}, ".env"},
	} {
		t.Run(c.name, func(t *testing.T) {
			files, err := Select(t.Context(), root, c.selection)
			must(t, err)
			same(t, "names", c.want, strings.Join(files.Names, ","))
			for _, m := range files.Matches {
				must(t, m.Err)
			}
		})
	}
}

func paths(patterns ...string) Selection { return Selection{Paths: patterns} }

func TestSelectAccountsForEachPattern(t *testing.T) {
	withoutPrivilege(t)
	root := project(t, "out/a.o", "out/b", "locked/x")
	must(t, root.Chmod("locked", 0))
	files, err := Select(t.Context(), root, Selection{
		Paths:   []string{"out", "out/*.o", "none", "../outside", root.Name() + "2/x", "/*", "a[", "", "locked"},
		Exclude: []string{"**/*.o", "{"},
		Extra:   []string{"../outside/secret"},
	})
	must(t, err)
	same(t, "names", []string{"locked", "out", "out/b"}, files.Names)
	same(t, "excluded", 1, files.Excluded)
	want := []Match{
		{"out", 3, nil},
		{"out/*.o", 1, nil},
		{"none", 0, nil},
		{"../outside", 0, ErrOutside},
		{root.Name() + "2/x", 0, ErrOutside},
		{"/*", 0, ErrOutside},
		{"a[", 0, doublestar.ErrBadPattern},
		{"", 0, errEmptyPattern},
		{"locked", 1, fs.ErrPermission},
		{"{", 0, doublestar.ErrBadPattern},
		{"../outside/secret", 0, ErrOutside},
	}
	if len(files.Matches) != len(want) {
		t.Fatalf("matches: %v", files.Matches)
	}
	for i, got := range files.Matches {
		if w := want[i]; got.Pattern != w.Pattern || got.Count != w.Count || !errors.Is(got.Err, w.Err) {
			t.Errorf("got %v, want %v", got, w)
		}
	}
}

func TestSelectRefusesALinkThatLeadsOutside(t *testing.T) {
	root := project(t, "away -> ../outside")
	files, err := Select(t.Context(), root, Selection{Paths: []string{"away/secret", "away/*"}, Extra: []string{"away/secret"}})
	must(t, err)
	same(t, "names", nil, files.Names)
	same(t, "matches", 3, len(files.Matches))
	for _, m := range files.Matches {
		if m.Err == nil {
			t.Errorf("no error for %q", m.Pattern)
		}
	}
}

func TestSelectStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Select(ctx, project(t, "a"), paths(".")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTooManyFilesAreRefused(t *testing.T) {
	root := project(t, "a/1=x", "a/2=x", "b/1=x")
	for limit, want := range map[int]error{4: errTooMany, 5: nil} {
		if _, err := selectUpTo(t.Context(), root, Selection{Paths: []string{"a", "b"}}, limit); !errors.Is(err, want) {
			t.Errorf("with room for %d: %v", limit, err)
		}
	}
}
