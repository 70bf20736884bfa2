// Package layers holds the repository to the shape that docs/architecture.md describes.
package layers

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/berth-ci/berth/"

// layers are from the top. A package imports only those of lower layers, and those under its own folder's name.
var layers = [][]string{
	{"cmd"},
	{"debug", "drill", "operator", "check", "register", "service"},
	{"manager", "executor/custom", "executor/vm", "executor/ssh", "operator/desired"},
	{"executor/remote", "tracing"},
	{"executor/kubernetes", "executor/docker", "executor/shell", "pool", "sshlink", "status"},
	{"executor/kubernetes/pausepods", "executor/kubernetes/secretjournal", "executor/kubernetes/sizehistory", "executor/kubernetes/warmpods"},
	{"executor/kubernetes/adoption", "executor/kubernetes/pauselease", "executor/kubernetes/quota"},
	{"executor/kubernetes/podcache"},
	{"executor/kubernetes/kubeapi"},
	{"executor/kubernetes/jobpod"},
	{"agent"},
	{"hostagent"},
	{"localjob"},
	{"executor", "bucket", "secrets", "registry", "session"},
	{"driver", "journal", "jobstop"},
	{"job/planner", "helmvalues", "sizing"},
	{"config"},
	{"job"},
	{"gitlab", "pause"},
	{"api", "awsaccount", "backoff", "broadcast", "capacity", "diskspace", "iolock", "jobexec", "joblog", "kubeconfig", "logonce", "schedule", "textfile", "version"},
}

// place returns a package's layer, and the longest name there that it is under.
func place(t *testing.T, path string) (layer int, name string) {
	t.Helper()
	path = strings.TrimPrefix(strings.TrimPrefix(path, module), "internal/")
	for i, names := range layers {
		for _, each := range names {
			if strings.HasPrefix(path+"/", each+"/") && len(each) > len(name) {
				layer, name = i, each
			}
		}
	}
	if name == "" {
		t.Fatalf("%s is in no layer", path)
	}
	return layer, name
}

func list(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir = "../.."
	output, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func TestImportsPointDown(t *testing.T) {
	for _, line := range list(t, "-f", `{{.ImportPath}} {{len .Doc}} {{join .Imports " "}}`, "./api/...", "./cmd/...", "./internal/...") {
		words := strings.Fields(line)
		own, family := place(t, words[0])
		if words[1] == "0" {
			t.Errorf("%s has no doc comment", words[0])
		}
		for _, imported := range words[2:] {
			// A template can call any method by name, so the linker would keep them all: a quarter of the program, and of its memory.
			if imported == "text/template" || imported == "html/template" {
				t.Errorf("%s imports %s", words[0], imported)
			}
			if !strings.HasPrefix(imported, module) {
				continue
			}
			if layer, name := place(t, imported); layer <= own && name != family {
				t.Errorf("%s imports %s, which is not below it", words[0], imported)
			}
		}
	}
}

func TestTheAgentLinksNothingOfTheManagersSide(t *testing.T) {
	for _, path := range list(t, "-deps", "./cmd/berth-agent") {
		if slices.ContainsFunc([]string{"k8s.io/client-go", "k8s.io/api/", "sigs.k8s.io/controller", "aws-sdk", "azure-sdk", "oauth2", "moby/moby", "internal/executor", "internal/config"}, func(heavy string) bool {
			return strings.Contains(path, heavy)
		}) {
			t.Errorf("the agent links %s", path)
		}
	}
}

// gRPC brings templates with it, whose cost TestImportsPointDown explains.
func TestTheManagerLinksNoGRPC(t *testing.T) {
	if slices.Contains(list(t, "-deps", "./cmd/berth"), "google.golang.org/grpc") {
		t.Error("the manager links gRPC")
	}
}
