package formats

import (
	"bytes"
	"os"
	"testing"

	"github.com/berth-ci/berth/internal/agent/archive"
)

func TestACacheIsRestoredWhole(t *testing.T) {
	stored := read(t, "cache.tar.zst")
	root := must(os.OpenRoot(t.TempDir()))
	defer root.Close()
	if err := archive.Unpack(t.Context(), root, bytes.NewReader(stored), int64(len(stored))); err != nil {
		t.Fatal(err)
	}

	expectEqual(t, string(must(root.ReadFile("vendor/tool"))), "#!/bin/sh\n")
	tool := must(root.Stat("vendor/tool"))
	expectEqual(t, tool.Mode(), 0o755)
	expectEqual(t, tool.ModTime(), accepted)
	expectEqual(t, must(root.Readlink("vendor/link")), "tool")
	expectEqual(t, must(root.Stat("vendor/empty")).IsDir(), true)
}
