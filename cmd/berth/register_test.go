package main

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
)

// workstation is a user's config file and a GitLab, with none of the variables that the test's own CI may have set.
type workstation struct {
	*testing.T
	gitLab *gitlabsim.Server
	path   string
}

func newWorkstation(t *testing.T, options gitlabsim.Options) workstation {
	t.Helper()
	for _, cmd := range newRootCommand(&globals{}).Commands() {
		for _, flags := range []*pflag.FlagSet{cmd.Flags(), cmd.InheritedFlags()} {
			flags.VisitAll(func(flag *pflag.Flag) {
				for _, variable := range flag.Annotations[variableAnnotation] {
					t.Setenv(variable, "")
				}
			})
		}
	}
	server, err := gitlabsim.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	w := workstation{t, server, filepath.Join(t.TempDir(), "config.toml")}
	t.Setenv("CONFIG_FILE", w.path)
	t.Setenv(config.AgentImageVariable, "")
	return w
}

// berth runs a command line that has no quoting, and returns all that it printed.
func (w workstation) berth(line string) (string, error) {
	var output strings.Builder
	root := newRootCommand(&globals{})
	root.SetArgs(strings.Fields(line))
	root.SetIn(strings.NewReader(""))
	root.SetOut(&output)
	root.SetErr(&output)
	err := root.ExecuteContext(w.Context())
	return output.String(), err
}

func (w workstation) succeeds(line string, wanted ...string) string {
	w.Helper()
	output, err := w.berth(line)
	if err != nil {
		w.Fatalf("berth %s: %v\n%s", line, err, output)
	}
	w.contains(output, wanted...)
	return output
}

func (w workstation) fails(line string, wanted ...string) string {
	w.Helper()
	output, err := w.berth(line)
	if err == nil || strings.Contains(output, "Usage:") {
		w.Fatalf("berth %s: want only an error, got %v\n%s", line, err, output)
	}
	w.contains(output+err.Error(), wanted...)
	return output + err.Error()
}

func (w workstation) contains(text string, wanted ...string) {
	w.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			w.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func (w workstation) write(name, text string) string {
	w.Helper()
	path := filepath.Join(filepath.Dir(w.path), name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		w.Fatal(err)
	}
	return path
}

// config is empty if there is no file.
func (w workstation) config() string {
	data, _ := os.ReadFile(w.path)
	return string(data)
}

func (w workstation) register() string { return "register -n -u " + w.gitLab.URL() + " " }

func TestRegisterWritesAConfigThatLoads(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	runner := w.gitLab.AddRunner()
	output := w.succeeds(w.register()+"--executor shell --description one --token "+runner.Token, "registered successfully")
	if strings.Contains(output, runner.Token) {
		t.Error("the token was printed")
	}
	cfg, warnings, err := config.NewSource(w.path, config.Parse).Load()
	if err != nil || len(warnings) > 0 {
		t.Fatal(warnings, err)
	}
	if got := cfg.Runners[0]; got.Name != "one" || got.ID != runner.ID || got.Token != runner.Token || got.TokenObtainedAt.IsZero() {
		t.Errorf("wrote %+v", got)
	}
	id, _ := config.SystemID(w.path)
	if managers := w.gitLab.Managers(); len(managers) != 1 || managers[0].SystemID != id || !managers[0].Info.Features.CancelGracefully {
		t.Errorf("GitLab knows %+v", managers)
	}

	before := w.config()
	w.succeeds("register -n --executor shell -u "+w.gitLab.URL()+"/ -t "+runner.Token, "already registered")
	if diff := cmp.Diff(before, w.config()); diff != "" {
		t.Error(diff)
	}
}

func TestRegisterLaysFlagsOverVariablesOverTheTemplate(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	w.write("config.toml", "concurrent = 8 # ours\n")
	t.Setenv("TEMPLATE_CONFIG_FILE", w.write("template.toml", `listen_address = ":1"
[[runners]]
limit = 1
future = [1.5, {a = 2030-01-01}]
[runners.kubernetes]
namespace = "template"
image = "template"
privileged = true
cap_drop = ["ALL"]
node_selector = {a = "template", b = "template"}
[[runners.kubernetes.volumes.pvc]]
name = "data"
mount_path = "/data"
`))
	for name, value := range map[string]string{
		"TOKEN": w.gitLab.AddRunner().Token, "CI_SERVER_TOKEN": "$TOKEN", "RUNNER_EXECUTOR": "kubernetes", "RUNNER_NAME": "pods",
		"KUBERNETES_NAMESPACE": "variable", "KUBERNETES_IMAGE": "variable", "CACHE_S3_BUCKET_NAME": "b", "REGISTER_LOCKED": "true",
	} {
		t.Setenv(name, value)
	}
	w.succeeds(w.register()+"--agent-image berth:1 --kubernetes-image flag --kubernetes-privileged=false --kubernetes-node-selector a:flag "+
		"--kubernetes-pod-security-context-supplemental-groups 7 "+
		"--kubernetes-priority_class_name low --env A=1,2 --env B=3 --cache-type s3 --cache-shared --feature-flags FF_TIMESTAMPS:false",
		"template.toml:1: listen_address: has no effect", "runners.future: unknown key")
	want := `concurrent = 8 # ours
agent_image = "berth:1"

[[runners]]
  name = "pods"
  url = "` + w.gitLab.URL() + `"
  token = "$TOKEN"
  executor = "kubernetes"
  limit = 1
  environment = ["A=1,2", "B=3"]
  future = [1.5, {a = 2030-01-01}]
  [runners.feature_flags]
    FF_TIMESTAMPS = false
  [runners.cache]
    Type = "s3"
    Shared = true
    [runners.cache.s3]
      BucketName = "b"
  [runners.kubernetes]
    namespace = "variable"
    image = "flag"
    privileged = false
    cap_drop = ["ALL"]
    priority_class_name = "low"
    [runners.kubernetes.node_selector]
      b = "template"
      a = "flag"
    [runners.kubernetes.volumes]
      [[runners.kubernetes.volumes.pvc]]
        name = "data"
        mount_path = "/data"
    [runners.kubernetes.pod_security_context]
      supplemental_groups = [7]
`
	if diff := cmp.Diff(want, regexp.MustCompile(`  (id|token_\w+) = .*\n`).ReplaceAllString(w.config(), "")); diff != "" {
		t.Error(diff)
	}
}

func TestRegisterWithARegistrationToken(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	w.succeeds(w.register() + "--executor shell --name old --tag-list a,b --locked=false -r " + w.gitLab.RegistrationToken())
	created := w.gitLab.Registrations()[0]
	if created.Description != "old" || created.TagList != "a,b" || created.Locked || created.RunUntagged {
		t.Errorf("GitLab got %+v", created)
	}
	w.contains(w.config(), created.Runner.Token)
	w.succeeds("verify", "Verifying runner... is alive")
	w.succeeds("unregister -n old")
	if w.gitLab.HasRunner(created.Runner.Token) || w.config() != "concurrent = 1\n" {
		t.Errorf("the runner is left:\n%s", w.config())
	}

	w.succeeds(w.register()+"--executor shell --tag-list a -r "+w.gitLab.AddRunner().Token, "are ignored")
	if len(w.gitLab.Registrations()) != 1 {
		t.Error("a runner token was used to create a runner")
	}
}

func TestRegisterDeletesARunnerThatItCannotSave(t *testing.T) {
	for _, leave := range []string{"false", "true"} {
		w := newWorkstation(t, gitlabsim.Options{Wrap: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				_ = os.WriteFile(os.Getenv("CONFIG_FILE"), []byte("# edited\n"), 0o600)
				next.ServeHTTP(rw, r)
			})
		}})
		w.fails(w.register()+"--executor shell --leave-runner="+leave+" -r "+w.gitLab.RegistrationToken(), "changed by something else")
		if left := w.gitLab.HasRunner(w.gitLab.Registrations()[0].Runner.Token); left != (leave == "true") {
			t.Errorf("with --leave-runner=%s, left is %v", leave, left)
		}
	}
}

func TestRegisterTrustsACertificateBesideTheConfig(t *testing.T) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	w := newWorkstation(t, gitlabsim.Options{TLS: &tls.Config{Certificates: donor.TLS.Certificates}})
	line := w.register() + "--executor shell -t " + w.gitLab.AddRunner().Token
	w.fails(line, "certificate")
	w.write("certs/127.0.0.1.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	w.succeeds(line)
	w.succeeds("verify", "is valid")
}

func TestRegisterRefusesBadInputAndWritesNothing(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	token := w.gitLab.AddRunner().Token
	good := w.register() + "--executor shell -t " + token + " "
	for line, want := range map[string]string{
		"register":             "--non-interactive",
		"register -n":          "missing --url (CI_SERVER_URL), --token (CI_SERVER_TOKEN), --executor",
		"register " + token:    "takes only flags",
		good + "-t glrt-wrong": w.gitLab.URL() + "/api/v4/runners/verify: 403",
		w.register() + "--executor shell -r nope": "registration token is not valid",
		good + "-u gitlab":                        "--url: runners.url: must be an address",
		good + "--executor parallels":             `no "parallels" executor`,
		good + "--limit many":                     "--limit: must be a whole number",
		good + "--limit -1":                       "must not be negative",
		good + "--kubernetes-pod-labels a=b":      "name:value",
		good + "--tag-list a":                     "runner's page in GitLab",
		good + "--tls-ca-file missing.crt":        "tls-ca-file: open missing.crt",
		good + "--bogus":                          "unknown flag: --bogus",
		good + "--template-config missing.toml":   "missing.toml",
		good + "--template-config " + w.write("two.toml", "[[runners]]\n[[runners]]"):   "not 2",
		good + "--template-config " + w.write("bad.toml", "[[runners]]\nlimit = 'one'"): "bad.toml:2: runners.limit",
	} {
		if output := w.fails(line, want); strings.Contains(output, token) || w.config() != "" {
			t.Errorf("berth %s printed the token or wrote a file:\n%s", line, output)
		}
	}
	w.write("config.toml", "concurrent = \n")
	w.fails(good, w.path+":1: concurrent")
	if managers := w.gitLab.Managers(); len(managers) > 0 {
		t.Errorf("GitLab knows %+v", managers)
	}
}

func TestRegisterWarnsOfAnEntryWithTheSameName(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	const warning = "same name"
	line := w.register() + "--executor shell --name "
	first := w.gitLab.AddRunner().Token
	for _, quiet := range []string{"one -t " + first, "one -t " + first, "two -t " + w.gitLab.AddRunner().Token} {
		if output := w.succeeds(line + quiet); strings.Contains(output, warning) {
			t.Errorf("there is no twin, but:\n%s", output)
		}
	}
	for _, twin := range []string{"one -t " + w.gitLab.AddRunner().Token, "one -r " + w.gitLab.RegistrationToken()} {
		if output := w.succeeds(line+twin, warning, w.path+":3", "berth unregister"); strings.Contains(output, first) {
			t.Errorf("the earlier token is in:\n%s", output)
		}
	}
}

func TestRegisterWritesOnlyTheTablesThatTheEntryReads(t *testing.T) {
	for name, c := range map[string]struct{ args, env, template, wantTables, wantWarning string }{
		"a variable that is meant for another program": {args: "--executor shell", env: "DOCKER_HOST", wantWarning: "--docker-host ($DOCKER_HOST)"},
		"a flag":                       {args: "--executor docker --docker-image a --kubernetes-image b", wantTables: "docker", wantWarning: "[runners.kubernetes] is not written"},
		"a template":                   {args: "--executor shell", template: "[runners.ssh]\nhost = 'a'", wantWarning: "template.toml"},
		"a table that a cell reads":    {args: "--executor shell --docker-image a", template: "[[runners.cells]]\nname = 'a'\nexecutor = 'docker'", wantTables: "cells docker"},
		"Google's own variable":        {args: "--executor shell", env: "GOOGLE_APPLICATION_CREDENTIALS", wantWarning: "[runners.cache.gcs] is not written"},
		"another type of cache":        {args: "--executor shell --cache-type s3 --cache-s3-bucket-name a --cache-gcs-bucket-name b", wantTables: "cache cache.s3", wantWarning: "cache.gcs"},
		"a bucket that lacks its type": {args: "--executor shell --cache-s3-bucket-name a", wantTables: "cache cache.s3", wantWarning: "without Type"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkstation(t, gitlabsim.Options{})
			if c.env != "" {
				t.Setenv(c.env, "unix:///absent")
			}
			if c.template != "" {
				t.Setenv("TEMPLATE_CONFIG_FILE", w.write("template.toml", "[[runners]]\n"+c.template))
			}
			w.succeeds(w.register()+c.args+" -t "+w.gitLab.AddRunner().Token, c.wantWarning)
			var tables []string
			for _, header := range regexp.MustCompile(`\[runners\.([\w.]+)\]`).FindAllStringSubmatch(w.config(), -1) {
				tables = append(tables, header[1])
			}
			slices.Sort(tables)
			if strings.Join(tables, " ") != c.wantTables {
				t.Errorf("want the tables %q in:\n%s", c.wantTables, w.config())
			}
		})
	}
}

func TestRegistersHelpIsShortAndLeadsToEveryFlag(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	help := w.succeeds("register --help", "Examples:", "--token", "--help-flags GROUP", "--log-level")
	if lines := strings.Count(help, "\n"); lines > 60 {
		t.Errorf("the help has %d lines", lines)
	}
	pages := []string{help}
	for _, group := range flagGroups[1:] {
		w.contains(help, "\n  "+group.name+" ")
		pages = append(pages, w.succeeds("register --help-flags "+group.name, "  --"))
	}
	listed := strings.Join(pages, "")
	register, _, _ := newRootCommand(&globals{}).Find([]string{"register"})
	register.Flags().VisitAll(func(flag *pflag.Flag) {
		if count := len(regexp.MustCompile(`(?m)^ {2}(-\w,| {3}) --`+flag.Name+`[ \[]`).FindAllString(listed, -1)); count != 1 {
			t.Errorf("--%s is listed %d times", flag.Name, count)
		}
	})
	w.fails("register --help-flags k8s", "kubernetes")
}
