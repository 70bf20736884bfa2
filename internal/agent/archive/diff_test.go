package archive

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// An edit is something that a script does to a restored tree.
type edit struct {
	do func(*os.Root) error
	// changed and touched are what Diff should find, and pruned is what Prune should remove.
	changed, touched, pruned string
}

var restoredAt = time.Unix(1e9, 0)

func rewrite(root *os.Root, content string) error {
	return errors.Join(root.WriteFile("dir/file", []byte(content), 0o644), root.Chtimes("dir/file", restoredAt, restoredAt))
}

var edits = map[string]edit{
	"nothing":                           {do: func(*os.Root) error { return nil }},
	"other content, same size and time": {do: func(r *os.Root) error { return rewrite(r, "new") }, changed: "dir/file", pruned: "dir/file"},
	"the same content and time again":   {do: func(r *os.Root) error { return rewrite(r, "old") }},
	"another time":                      {do: func(r *os.Root) error { return r.Chtimes("dir/file", restoredAt, time.Now()) }, changed: "dir/file", pruned: "dir/file"},
	"a fraction of a second":            {do: func(r *os.Root) error { return r.Chtimes("dir/file", restoredAt, restoredAt.Add(time.Millisecond)) }},
	"another mode":                      {do: func(r *os.Root) error { return r.Chmod("dir/file", 0o600) }, changed: "dir/file", pruned: "dir/file"},
	"set-user-id":                       {do: func(r *os.Root) error { return r.Chmod("dir/file", os.ModeSetuid|0o644) }, pruned: "dir/file"},
	"a hard link to it":                 {do: func(r *os.Root) error { return r.Link("dir/file", "second") }, pruned: "dir/file"},
	"a folder's mode":                   {do: func(r *os.Root) error { return r.Chmod("dir", 0o500) }, changed: "dir"},
	"a folder's time":                   {do: func(r *os.Root) error { return r.Chtimes("dir", restoredAt, time.Now()) }, touched: "dir"},
	"the same link again":               {do: func(r *os.Root) error { return errors.Join(r.Remove("link"), r.Symlink("dir", "link")) }, touched: "link"},
	"another target":                    {do: func(r *os.Root) error { return errors.Join(r.Remove("link"), r.Symlink("x", "link")) }, changed: "link", pruned: "link"},
	"a folder for a link":               {do: func(r *os.Root) error { return errors.Join(r.Remove("link"), r.Mkdir("link", 0o755)) }, changed: "link", pruned: "link"},
}

func keysOf[T any](names map[string]T) string {
	index := Index{}
	for name := range names {
		index[name] = nil
	}
	return strings.Join(index.names(), " ")
}

// editedTree restores a small tree, and edits it. If settled, the edit comes in a later tick than the restore.
func editedTree(t *testing.T, e edit, settled bool) (*os.Root, Index) {
	source, staging, root := project(t, "dir/file=old", "link -> dir"), project(t), project(t)
	must(t, errors.Join(rewrite(source, "old"), source.Chtimes("dir", restoredAt, restoredAt), setTimeNoFollow(source, "link", restoredAt)))
	index, err := stage(t, staging, packAll(t, source, TarZstd, Default))
	must(t, err)
	if settled {
		time.Sleep(2 * usualTick)
	}
	must(t, MoveIn(t.Context(), root, staging, index))
	must(t, e.do(root))
	return root, index
}

func TestDiffFindsEveryChangeThatAnArchiveWouldShow(t *testing.T) {
	for name, e := range edits {
		for _, settled := range []bool{false, true} {
			root, index := editedTree(t, e, settled)
			diff := diffOf(t, index, root, index.names()...)
			same(t, name, []string{e.changed, e.touched, ""}, []string{keysOf(diff.Changed), keysOf(diff.Touched), keysOf(diff.Removed)})
		}
	}
}

func TestAChangeTimeThatIsTooRecentIsNotTrusted(t *testing.T) {
	now := time.Unix(1e9, 5e8)
	for changed, isTrusted := range map[time.Time]bool{
		now.Add(-time.Millisecond): false,
		now.Add(-time.Second):      true,
		time.Unix(1e9-1, 0):        false, // the file system has whole seconds
		time.Unix(1e9-3, 0):        true,
	} {
		index := Index{"file": {Changed: changed.UnixNano()}}
		index.forgetRecentChanges(now)
		same(t, changed.String(), isTrusted, index["file"].Changed != 0)
	}
}

func TestSharedModesAreNoChangeIfTheRunnerMadeThem(t *testing.T) {
	root, index := editedTree(t, edit{do: func(r *os.Root) error { return r.Chmod("dir/file", 0o666) }}, false)
	for _, shared := range []bool{true, false} {
		diff, err := index.Diff(t.Context(), root, index.names(), shared)
		must(t, err)
		same(t, fmt.Sprint("shared is ", shared), shared, diff.IsEmpty())
	}
}

func TestOnlyIntactFilesAreUsedAgain(t *testing.T) {
	withoutPrivilege(t)
	for name, e := range edits {
		root, index := editedTree(t, e, false)
		_ = root.WriteFile("dir/untracked", nil, 0o644) // the folder may be read-only
		staging := project(t)
		SetAside(root, staging, index)
		intact, err := Prune(t.Context(), staging, index)
		must(t, err)

		var want []string
		for _, item := range []string{"dir/", "dir/file=old", "link -> dir"} {
			if e.pruned == "" || !strings.HasPrefix(item, e.pruned) {
				want = append(want, item)
			}
		}
		same(t, name, want, contents(t, staging.Name()))
		same(t, name+": intact", len(want), len(intact))
		if info, err := staging.Stat("dir/file"); err == nil && !info.ModTime().Equal(restoredAt) {
			t.Errorf("%s: the file's time is %s", name, info.ModTime())
		}
	}
}

func TestTheRepositoryIsNeverSetAside(t *testing.T) {
	root, staging := project(t), project(t)
	index, err := restore(t, root, archiveOf(t, TarZstd, ".git/lfs/", ".git/lfs/object=1", "sub/.git=gitdir", "deep/down/file=2"))
	must(t, err)
	SetAside(root, staging, index)
	same(t, "set aside", []string{"deep/", "deep/down/", "deep/down/file=2"}, contents(t, staging.Name()))
}
