package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/CycloneDX/cyclonedx-go"
	"github.com/klauspost/compress/gzip"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
)

var linuxAMD64 = platform{"linux", "amd64"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

// newRelease is of this repository, with a few bytes for each program. test/release has the real ones.
func newRelease(t *testing.T) *release {
	return &release{
		source: "../..", folder: t.TempDir(), image: "registry.test/ci/berth", time: time.Unix(1700000000, 0),
		version:   must(loader.LoadDir("../../deploy/charts/berth")).Metadata.Version,
		platforms: []platform{linuxAMD64},
		programs: programs{
			berth: map[platform][]byte{linuxAMD64: []byte("berth")},
			agent: map[string][]byte{"amd64": []byte("amd64"), "arm64": []byte("arm64")},
		},
	}
}

func (r *release) read(suffix string) []byte {
	return must(os.ReadFile(filepath.Join(r.folder, "berth-"+r.version+suffix)))
}

func unpack(archive []byte) tree {
	return must(readTar(must(gzip.NewReader(bytes.NewReader(archive)))))
}

func TestEveryBuildGivesTheSameFiles(t *testing.T) {
	build := func(t *testing.T) string {
		r := newRelease(t)
		for _, step := range []func() error{r.writeChart, r.writeManual, r.writeArchives, r.writePackages, r.writeChecksums} {
			check(t, step())
		}
		sums := string(must(os.ReadFile(r.folder + "/SHA256SUMS")))
		if line := fmt.Sprintf("%x  %s\n", sha256.Sum256(r.read(".tgz")), r.chartFile()); !strings.Contains(sums, line) {
			t.Errorf("no %sin:\n%s", line, sums)
		}
		return sums
	}
	first := build(t)
	var second string
	synctest.Test(t, func(t *testing.T) { second = build(t) }) // its clock is in another year
	if first != second || strings.Count(first, "\n") != 6 {
		t.Errorf("one build gave:\n%sand the next:\n%s", first, second)
	}
}

func TestAnArchiveHasTheProgramsAndTheUnit(t *testing.T) {
	r := newRelease(t)
	check(t, r.writeArchives())
	files := unpack(r.read("-linux-amd64.tar.gz"))
	want := []string{"LICENSE", "berth", "berth-agent-linux-amd64", "berth-agent-linux-arm64", "berth.service"}
	if !slices.Equal(files.names(), want) || files["berth"].mode != 0o755 || files["berth.service"].mode != 0o644 {
		t.Errorf("got %q, and berth has mode %o", files.names(), files["berth"].mode)
	}
}

func TestTheManualHasThePagesThatItsReadmeLinksTo(t *testing.T) {
	r := newRelease(t)
	check(t, r.writeManual())
	files, folder := unpack(r.read("-docs.tar.gz")), "berth-"+r.version+"-docs"
	links := regexp.MustCompile(`\]\((docs/[^)#]+)`).FindAllSubmatch(files[folder+"/README.md"].content, -1)
	if len(links) == 0 {
		t.Fatal("the README has no links")
	}
	for _, link := range links {
		if len(files[path.Join(folder, string(link[1]))].content) == 0 {
			t.Errorf("%s is missing", link[1])
		}
	}
}

func TestTheChartAndTheManifestsHaveTheCRDs(t *testing.T) {
	r := newRelease(t)
	check(t, r.writeChart())
	if crd := unpack(r.read(".tgz"))["berth/files/crds/gitlab.k8s.alekc.dev_runners.yaml"]; crd.kind != tar.TypeReg {
		t.Error("the chart's link to the CRDs was not followed")
	}
	manifests := string(r.read("-operator.yaml"))
	for _, part := range []string{"kind: Namespace", "name: runners.gitlab.k8s.alekc.dev", "kind: Deployment", r.image + ":" + r.version} {
		if !strings.Contains(manifests, part) {
			t.Errorf("the manifests lack %q", part)
		}
	}
	r.version = "99.0.0"
	expectError(t, r.writeChart(), "Chart.yaml")
}

func TestTheSBOMHasModulesAndPackages(t *testing.T) {
	r := newRelease(t)
	r.programs = programs{agent: map[string][]byte{"amd64": must(os.ReadFile(must(os.Executable())))}}
	check(t, r.writeSBOM())
	var bom cyclonedx.BOM
	check(t, json.Unmarshal(r.read("-sbom.cdx.json"), &bom))
	for _, prefix := range []string{"pkg:golang/stdlib@1.", "pkg:golang/helm.sh/helm/v4@v4.", "pkg:deb/debian/git@1%3A2."} {
		if !slices.ContainsFunc(*bom.Components, func(c cyclonedx.Component) bool { return strings.HasPrefix(c.PackageURL, prefix) }) {
			t.Errorf("no component is %s", prefix)
		}
	}
}

func TestMistakesAreNamedBeforeAnyWork(t *testing.T) {
	for want, args := range map[string][]string{
		"linux-amd64":          {"build", "-version", "1.0.0", "-platforms", "linux/amd64"},
		"at least one":         {"build", "-version", "1.0.0", "-platforms", ""},
		"no scheme or tag":     {"build", "-version", "1.0.0", "-image", "registry.test/berth:1"},
		"not a repository":     {"build", "-version", "1.0.0", "-image", "https://registry.test/berth"},
		"`make release` first": {"publish", "-version", "1.0.0", "-image", "registry.test/berth", "-folder", t.TempDir()},
		"usage":                {"pubish"},
	} {
		expectError(t, run(t.Context(), args), want)
	}
}
