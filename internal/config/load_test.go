package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// Each of these ends on line 5, inside the table that it is named for.
const (
	shellEntry      = "concurrent = 2\n[[runners]]\nurl = 'https://gitlab.example.com'\ntoken = 'glrt-SECRET'\nexecutor = 'shell'\n"
	kubernetesEntry = "[[runners]]\nurl = 'https://gitlab.example.com'\ntoken = 'glrt-SECRET'\nexecutor = 'kubernetes'\n[runners.kubernetes]\n"
)

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	config, warnings, err := Parse("config.toml", []byte(text))
	if err != nil || len(warnings) > 0 {
		t.Fatalf("Parse: warnings %v, error %v", warnings, err)
	}
	return config
}

// findingsOf returns the errors, then the warnings.
func findingsOf(_ *Config, warnings Findings, err error) Findings {
	if invalid, ok := errors.AsType[*InvalidError](err); ok {
		return append(invalid.Findings, warnings...)
	}
	return warnings
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestParseFillsDefaults(t *testing.T) {
	t.Setenv(AgentImageVariable, "berth:1")
	want := &Config{
		Concurrent: 1, CheckInterval: 3, AgentImage: "berth:1", ListenAddress: "localhost:9252",
		SessionServer: SessionServer{SessionTimeout: 1800},
		Runners: []Runner{{
			URL: "https://gitlab.example.com", Token: "glrt-SECRET", Executor: "kubernetes", RequestConcurrency: 1, OutputLimit: 4096,
			Kubernetes: Kubernetes{Namespace: "default", PollTimeout: 180, APIQPS: 10, APIBurst: 20},
			Docker:     Docker{WaitForServicesTimeout: 30},
		}},
	}
	if diff := cmp.Diff(want, mustParse(t, "listen_address = 'localhost'\n"+kubernetesEntry+"api_qps = 10"), cmp.AllowUnexported(Runner{})); diff != "" {
		t.Error(diff)
	}
}

func TestParseReadsEveryFormAlike(t *testing.T) {
	t.Setenv(AgentImageVariable, "berth:1")
	t.Setenv("HOST", "gitlab.example.com")
	t.Setenv("TOKEN", "glrt-SECRET\n")
	const plain = `concurrent = 1000
[[runners]]
name = "café"
url = "https://gitlab.example.com"
token = "glrt-SECRET"
token_obtained_at = 2030-01-31T12:00:00Z
executor = "kubernetes"
prepare_timeout = "90s"
pre_build_script = """
one
two"""
[runners.kubernetes]
pull_policy = ["never"]
automount_service_account_token = false
[runners.kubernetes.node_selector]
"example.com/Pool" = "ci"
`
	want := mustParse(t, plain)
	r := want.Runners[0]
	if r.PrepareTimeout != Duration(90*time.Second) || r.PreBuildScript != "one\ntwo" || r.TokenObtainedAt.Year() != 2030 ||
		*r.Kubernetes.AutomountServiceAccountToken || r.Kubernetes.NodeSelector["example.com/Pool"] != "ci" {
		t.Fatalf("misread: %+v", r)
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plain) }
	head, _, _ := strings.Cut(plain, "[runners.kubernetes]")
	for name, text := range map[string]string{
		"a byte order mark":       "\ufeff" + plain,
		"CRLF":                    with("\n", "\r\n"),
		"UTF-16 from Windows":     inUTF16(t, with("\n", "\r\n"), unicode.UseBOM),
		"other letter case":       with("concurrent", "CONCURRENT", "runners", "Runners", "pull_policy", "Pull_Policy"),
		"one table in two cases":  with("kubernetes.node", "Kubernetes.node"),
		"a string for a list":     with(`["never"]`, `"never"`),
		"nanoseconds":             with(`"90s"`, "90_000_000_000"),
		"hexadecimal":             with("1000", "0x3e8"),
		"a time in quotes":        with("2030-01-31T12:00:00Z", `"2030-01-31T12:00:00Z"`),
		"variables":               with("gitlab.example.com", "${HOST}", "glrt-SECRET", "$TOKEN"),
		"dotted and inline forms": head + "kubernetes.pull_policy = 'never'\nkubernetes.automount_service_account_token = false\nkubernetes.node_selector = {'example.com/Pool' = 'ci'}",
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, mustParse(t, text), cmp.AllowUnexported(Runner{})); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func inUTF16(t *testing.T, text string, mark unicode.BOMPolicy) string {
	t.Helper()
	encoded, err := unicode.UTF16(unicode.LittleEndian, mark).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestUTF16WithoutAMarkIsRefusedWithTheFix(t *testing.T) {
	_, _, err := Parse("config.toml", []byte(inUTF16(t, shellEntry, unicode.IgnoreBOM)))
	if want := "UTF-16 without a byte order mark does; save it as UTF-8"; !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestParsePrefersTheExactSpelling(t *testing.T) {
	for _, text := range []string{"Concurrent = 9\n" + shellEntry, strings.Replace(shellEntry, "\n", "\nConcurrent = 9\n", 1)} {
		config, warnings, err := Parse("config.toml", []byte(text))
		if err != nil || config.Concurrent != 2 || len(warnings) != 1 || warnings[0].Code != CodeDuplicate {
			t.Errorf("got %+v, %v, %v", config, warnings, err)
		}
	}
}

func TestParsePlacesEachProblem(t *testing.T) {
	t.Setenv(AgentImageVariable, "berth:1")
	t.Setenv("UNSET", "")
	shell, pod := shellEntry, kubernetesEntry
	s3 := shell + "[runners.cache]\nType = 's3'\n[runners.cache.s3]\n"
	with := func(old, replacement string) string { return strings.Replace(shell, old, replacement, 1) }
	for _, test := range []struct{ name, text, want string }{
		{"an unquoted token", with("'glrt-SECRET'", "glrt-SECRET"), "error 4 runners.token syntax"},
		{"an unclosed string", with("SECRET'", "SECRET"), "error 4 runners.token syntax"},
		{"a key given twice", shell + "# again\ntoken = 'SECRET'", "error 7 runners.token syntax"},
		{"a table given twice", pod + "[runners.kubernetes]", "error 6  syntax"},
		{"a huge number", with("'glrt-SECRET'", "99999999999999999999999"), "error 4 runners.token syntax"},
		{"a table for a list of them", with("[[runners]]", "[runners]"), "error 2 runners wrong-type"},
		{"a runner's table with no runner", "[runners.kubernetes]", "error 1 runners wrong-type"},
		{"a number in quotes", with("2", "'2'"), "error 1 concurrent wrong-type"},
		{"a token of the wrong type", with("'glrt-SECRET'", "['SECRET']"), "error 4 runners.token wrong-type"},
		{"a duration without units", shell + "prepare_timeout = '900'", "error 6 runners.prepare_timeout wrong-type"},
		{"a flag in quotes", shell + "feature_flags.FF_SCRIPT_SECTIONS = 'true'", "error 6 runners.feature_flags.FF_SCRIPT_SECTIONS wrong-type"},
		{"no room for a job", with("2", "0"), "error 1 concurrent invalid-value"},
		{"a negative limit", shell + "limit = -1", "error 6 runners.limit invalid-value"},
		{"a log level", "log_level = 'loud'\n" + shell, "error 1 log_level invalid-value"},
		{"a URL to listen on", "listen_address = 'http://x:1'\n" + shell, "error 1 listen_address invalid-value"},
		{"a token as the URL", with("https://gitlab.example.com", "SECRET"), "error 3 runners.url invalid-value"},
		{"a space in the token", with("glrt-", "glrt- "), "error 4 runners.token invalid-value"},
		{"no token", with("token", "#"), "error 2 runners.token missing"},
		{"an unset variable", with("glrt-SECRET", "$UNSET"), "error 4 runners.token missing"},
		{"no executor", with("executor", "#"), "error 2 runners.executor missing"},
		{"a misspelt executor", with("shell", "shel"), "error 5 runners.executor invalid-value"},
		{"an executor that Berth lacks", with("shell", "parallels"), "error 5 runners.executor unsupported-executor"},
		{"Windows PowerShell", shell + "shell = 'powershell'", "warning 6 runners.shell unsupported"},
		{"no shell at all", shell + "shell = 'fish'", "error 6 runners.shell invalid-value"},
		{"a bucket without a name", shell + "cache.Type = 'gcs'", "error 6 runners.cache.gcs.BucketName missing"},
		{"a variable with no name", shell + "environment = [\n'A=1',\n'',\n'SECRET']", "error 9 runners.environment invalid-value"},
		{"an unquoted quantity", pod + "cpu_limit = 1", "error 6 runners.kubernetes.cpu_limit wrong-type"},
		{"a quantity's unit", pod + "helper_memory_limit = '4GB'", "error 6 runners.kubernetes.helper_memory_limit invalid-value"},
		{"a namespace", pod + "namespace = 'My_CI'", "error 6 runners.kubernetes.namespace invalid-value"},
		{"a pull policy", pod + "pull_policy = 'IfNotPresent'", "error 6 runners.kubernetes.pull_policy invalid-value"},
		{"a string for a strict list", pod + "allowed_pull_policies = 'never'", "error 6 runners.kubernetes.allowed_pull_policies wrong-type"},
		{"an image pattern", pod + "allowed_images = ['a[']", "error 6 runners.kubernetes.allowed_images invalid-value"},
		{"a toleration", pod + "node_tolerations.'a=b=c' = ''", `error 6 runners.kubernetes.node_tolerations."a=b=c" invalid-value`},
		{"a taint's effect", pod + "node_tolerations.a = 'Never'", "error 6 runners.kubernetes.node_tolerations.a invalid-value"},
		{"a selector that is no table", pod + "node_selector = 'a=b'", "error 6 runners.kubernetes.node_selector wrong-type"},
		{"a label with unquoted dots", pod + "pod_labels.a.b = 'c'", "error 6 runners.kubernetes.pod_labels.a wrong-type"},
		{"a service with no image", pod + "[[runners.kubernetes.services]]\nalias = 'db'", "error 6 runners.kubernetes.services.name missing"},
		{"no bucket", s3, "error 8 runners.cache.s3.BucketName missing"},
		{"no keys", s3 + "BucketName = 'b'\nAuthenticationType = 'access-key'", "error 10 runners.cache.s3.AuthenticationType missing"},
		{"an S3 URL", s3 + "BucketName = 'b'\nServerAddress = 'https://a:SECRET@s3'", "error 10 runners.cache.s3.ServerAddress invalid-value"},
		{"an encryption", s3 + "BucketName = 'b'\nServerSideEncryption = 'x'", "error 10 runners.cache.s3.ServerSideEncryption invalid-value"},

		{"a restriction that Berth cannot enforce", shell + "use_slot_cgroups = true", "error 6 runners.use_slot_cgroups unsupported"},
		{"another executor's restriction", shell + "[runners.kubernetes]\ncap_drop = ['ALL']", "warning 6 runners.kubernetes no-effect"},

		{"an unknown key", shell + "tags = ''", "warning 6 runners.tags unknown-key"},
		{"a key in the wrong table", pod + "output_limit = 1", "warning 6 runners.kubernetes.output_limit unknown-key"},
		{"an unknown flag", shell + "feature_flags.FF_NEW = true", "warning 6 runners.feature_flags.FF_NEW no-effect"},
		{"a flag that is not needed", shell + "feature_flags.FF_USE_FASTZIP = false", "info 6 runners.feature_flags.FF_USE_FASTZIP unnecessary"},
		{"a flag that is not supported", shell + "environment = [\n'A=SECRET',\n'FF_USE_JOB_ROUTER=1']", "warning 8 runners.environment unsupported"},
		{"a flag that asks for what Berth does", shell + "environment = ['FF_USE_JOB_ROUTER=0']", "info 6 runners.environment unnecessary"},
		{"a retired flag as a variable", shell + "environment = ['FF_OLD=SECRET']", "warning 6 runners.environment no-effect"},
		{"an executor that Berth lacks, beside one that it has", shell + "[[runners]]\nurl = 'https://a.example.com'\ntoken = 't'\nexecutor = 'docker-windows'\nshell = 'pwsh'",
			"warning 9 runners.executor unsupported-executor"},
		{"another executor's table", shell + "[runners.docker]\nimage = 'a'\nimgae = 'b'\nshm_size = '1'",
			"error 9 runners.docker.shm_size wrong-type; warning 6 runners.docker no-effect; warning 8 runners.docker.imgae unknown-key"},
		{"a plugin's own keys", shell + "[runners.autoscaler.plugin_config.any]\nthing = [{a = 'SECRET'}]", "warning 6 runners.autoscaler no-effect"},
		{"a cache path with no Type", shell + "cache.path = 'p'", "warning 6 runners.cache no-effect"},
		{"another cache", shell + "cache.Type = 'nfs'", "warning 6 runners.cache.Type unsupported"},
		{"a bucket with no Type", shell + "cache.s3.BucketName = 'b'", "warning 6 runners.cache.s3 no-effect"},
		{"half a client certificate", shell + "tls-key-file = 'k'", "warning 6 runners.tls-key-file no-effect"},
		{"labels that are no table", pod + "pod_labels = ['a']", "warning 6 runners.kubernetes.pod_labels wrong-type"},
		{"a token used twice", shell + pod, "warning 8 runners.token duplicate"},
		{"an empty file", "", "warning 0 runners missing"},
		{"what gitlab-runner's register writes", "shutdown_timeout = 0\nconnection_max_age = '15m0s'\n" + shell +
			"token_expires_at = 0001-01-01T00:00:00Z\n[runners.cache.gcs]\n[runners.cache.s3]\nAssumeRoleMaxConcurrency = 0\n[session_server]\nsession_timeout = 1800", ""},
		{"the empty tables that it once wrote", shell + "[runners.docker]\ntls_verify = false\nshm_size = 0", "info 6 runners.docker no-effect"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var got []string
			for _, f := range findingsOf(Parse("config.toml", []byte(test.text))) {
				got = append(got, fmt.Sprint(f.Severity, " ", f.Line, " ", f.Key, " ", f.Code))
				t.Log(f)
				if strings.Contains(f.String()+f.Excerpt, "SECRET") || strings.Contains(f.String(), "9999") {
					t.Error("the finding holds a secret")
				}
			}
			if diff := cmp.Diff(test.want, strings.Join(got, "; ")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestParseReportsAllErrorsAtOnce(t *testing.T) {
	t.Setenv(AgentImageVariable, "")
	_, _, err := Parse("config.toml", []byte(kubernetesEntry+"poll_timeout = -1\ncpu_limit = 2"))
	want := `config.toml:4: agent_image: the kubernetes executor needs Berth's image: set agent_image at the top of the file, or the variable BERTH_AGENT_IMAGE
config.toml:6: runners.kubernetes.poll_timeout: must not be negative
config.toml:7: runners.kubernetes.cpu_limit: must be a string, not an integer; put it in quotes`
	if diff := cmp.Diff(want, fmt.Sprint(err)); diff != "" {
		t.Error(diff)
	}
}

func TestTemplateMayBeIncompleteButNotUnconfined(t *testing.T) {
	t.Setenv("UNSET", "")
	const template = "[[runners]]\ntoken = '$UNSET'\n[runners.kubernetes]\nimage = 'alpine'\n"
	config, warnings, err := ParseTemplate("t.toml", []byte(template))
	if err != nil || len(warnings) > 0 || config.Runners[0].Token != "" || config.Runners[0].Kubernetes.Image != "alpine" {
		t.Errorf("got %+v, %v, %v", config, warnings, err)
	}
	if _, _, err := ParseTemplate("t.toml", []byte(strings.Replace(template, "\n", "\nuse_slot_cgroups = true\n", 1))); err == nil {
		t.Error("a restriction was dropped")
	}
}

func TestLoadRefusesWhatItCannotRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.toml")
	if _, _, err := NewSource(path, Parse).Load(); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), path) {
		t.Errorf("a missing file: %v", err)
	}
	writeFile(t, path, shellEntry+strings.Repeat("\n", MaxSize))
	if _, _, err := NewSource(path, Parse).Load(); err == nil || !strings.Contains(err.Error(), "4 MiB") {
		t.Errorf("a large file: %v", err)
	}
	writeFile(t, path, strings.Repeat("[[runners]]\n", maxKeys+1))
	if _, _, err := NewSource(path, Parse).Load(); err == nil || !strings.Contains(err.Error(), "50000 keys") {
		t.Errorf("too many keys: %.100v", err)
	}
	writeFile(t, path, "concurrent =\u00a01")
	if _, _, err := NewSource(path, Parse).Load(); err == nil || !strings.Contains(err.Error(), "no-break space") {
		t.Errorf("pasted text: %v", err)
	}
}

func TestLoadFindsCertificatesBesideTheFile(t *testing.T) {
	folder := t.TempDir()
	writeFile(t, folder+"/config.toml", strings.Replace(shellEntry, ".com", ".com:8443", 1)+"tls-key-file = '"+folder+"/own.key'")
	writeFile(t, folder+"/own.key", "own")
	for _, suffix := range []string{".crt", ".auth.crt", ".auth.key"} {
		writeFile(t, folder+"/certs/gitlab.example.com"+suffix, suffix)
	}
	config, _, err := NewSource(folder+"/config.toml", Parse).Load()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := config.Runners[0].Endpoint(); err != nil || got.CA != ".crt" || got.Cert != ".auth.crt" || got.Key != "own" {
		t.Errorf("got %+v, %v", got, err)
	}
	config.Runners[0].TLSCAFile += ".gone"
	if _, err := config.Runners[0].Endpoint(); err == nil || !strings.Contains(err.Error(), "tls-ca-file") {
		t.Errorf("a missing CA: %v", err)
	}
}

func TestSystemID(t *testing.T) {
	folder := t.TempDir()
	id, err := SystemID(folder + "/config.toml")
	if stored, _ := os.ReadFile(folder + "/.runner_system_id"); err != nil || !systemIDShape.MatchString(id) || string(stored) != id {
		t.Errorf("a new ID: %q, stored as %q, %v", id, stored, err)
	}
	writeFile(t, folder+"/.runner_system_id", "r_0123456789aB\r\n")
	if id, err := SystemID(folder + "/config.toml"); err != nil || id != "r_0123456789aB" {
		t.Errorf("a stored ID: %q, %v", id, err)
	}
	if id, err := SystemID(folder + "/unwritable/config.toml"); err != nil || !systemIDShape.MatchString(id) {
		t.Errorf("nowhere to store it: %q, %v", id, err)
	}
	// From: printf gitlab-runner | openssl dgst -sha256 -hmac machine
	if id := newSystemID([]byte("machine")); id != "s_e992a88f4684" {
		t.Errorf("from a machine ID: %q", id)
	}
	if id := newSystemID(nil); !systemIDShape.MatchString(id) || id == newSystemID(nil) {
		t.Errorf("with no machine ID: %q", id)
	}
}
