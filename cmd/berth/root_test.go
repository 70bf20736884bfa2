package main

import (
	stdlog "log"
	"strings"
	"testing"
	"time"

	"k8s.io/klog/v2"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/version"
)

func TestRootCommand(t *testing.T) {
	w := newWorkstation(t, gitlabsim.Options{})
	w.succeeds("--version", "berth "+version.Release)
	w.succeeds("completion bash", "complete ")
	w.succeeds("__complete register --executor k", "kubernetes")
	w.fails("regster", "register")
	w.fails("list --log-level loud", "--log-level")
	t.Setenv("CI_SERVER_TOKEN", "glrt-hidden")
	if strings.Contains(w.succeeds("register --help-flags all", "[$CI_SERVER_TOKEN]", "[$CACHE_S3_SERVER_SIDE_ENCRYPTION_KEY_ID]"), "glrt-hidden") {
		t.Error("the help shows a variable's value")
	}
	t.Setenv("RUNNER_DEBUG", "maybe")
	w.fails("list", "$RUNNER_DEBUG")
}

func TestLoggerFollowsFlagsThenTheLatestFile(t *testing.T) {
	var output strings.Builder
	g := &globals{stderr: &output}
	log := g.logger(nil).With("runner", "a b")
	log.Debug("hidden")
	g.logger(&config.Config{LogLevel: "debug"})
	log.Debug("shown", "job", 1)
	g.logLevel = "warn"
	g.logger(&config.Config{LogLevel: "debug", LogFormat: "json"}).Warn("loud")
	log.Info("hidden")

	lines := strings.Split(output.String(), "\n")
	if len(lines) != 3 || !strings.HasSuffix(lines[0], ` DEBUG shown  runner="a b" job=1`) || !strings.HasSuffix(lines[1], `"level":"warning","msg":"loud"}`) {
		t.Errorf("logged:\n%s", &output)
	}
}

func TestLibrariesLogInTheSameFormat(t *testing.T) {
	var output strings.Builder
	(&globals{stderr: &output}).logger(&config.Config{LogFormat: "json"})
	stdlog.Print("http: Accept error") // as net/http does
	klog.InfoS("Waited before sending request", "delay", 1500*time.Millisecond)

	lines := strings.Split(output.String(), "\n")
	if len(lines) != 3 || !strings.HasSuffix(lines[0], `"level":"warning","msg":"http: Accept error"}`) || !strings.HasSuffix(lines[1], `"delay_s":1.5}`) {
		t.Errorf("logged:\n%s", &output)
	}
}
