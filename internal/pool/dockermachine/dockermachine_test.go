package dockermachine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/config"
)

func TestAFailedMachineIsRemovedAndGitLabRunnersAreNotSeen(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("MACHINE_STORAGE_PATH", dir)
	const standIn = `#!/bin/sh
for name; do :; done
stored=$MACHINE_STORAGE_PATH/machines/$name
case "$1 $2" in
create*) mkdir -p "$stored"; touch "$stored/config.json"; echo "no stock for $4" >&2; exit 1 ;;
"rm -y") exit 1 ;;
"rm -f") rm -r "$stored" ;;
esac`
	theirs := filepath.Join(dir, "machines", "runner-abcdefghi-ci-1700000000-0123abcd")
	if err := errors.Join(os.WriteFile(dir+"/docker-machine", []byte(standIn), 0o700), os.MkdirAll(theirs, 0o700)); err != nil {
		t.Fatal(err)
	}
	provider, err := Open(config.Machine{Driver: "cloud", Name: "ci-%s", Options: []string{"cloud-secret-key=hunter2"}, MaxRemovalAttempts: 1}, "owner")
	if err != nil {
		t.Fatal(err)
	}
	if err := provider.Create(t.Context(), 1); !strings.Contains(fmt.Sprint(err), "no stock for --cloud-secret-key=[MASKED]") {
		t.Errorf("got %v", err)
	}
	// Its removal has failed too, so it stays in the store, to be deleted again.
	listing, err := provider.List(t.Context())
	if err != nil || len(listing.Instances) != 1 || listing.Instances[0].State != "deleting" {
		t.Fatalf("got %+v, %v", listing, err)
	}
	if err := provider.Delete(t.Context(), []string{listing.Instances[0].ID}); !strings.Contains(fmt.Sprint(err), "by hand") {
		t.Errorf("got %v", err)
	}
	if left, _ := os.ReadDir(dir + "/machines"); len(left) != 1 || left[0].Name() != filepath.Base(theirs) {
		t.Errorf("the store holds %v", left)
	}
}
