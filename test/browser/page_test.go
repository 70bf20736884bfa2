// Package browser checks the status page in the real Chromium. It is a module of its own, so that Berth does not depend on the browser's driver.
package browser

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

var screenshots = flag.String("screenshots", "", "a folder for pictures of the page")

const cells = `
[[runners.cells]]
name = "on-premises"
limit = 3
[[runners.cells]]
name = "cloud"
count = 2
limit = 4
[[runners.cells]]
name = "old-cluster"
paused = true
[[runners.cells]]
name = "gpu"
executor = "docker"
docker.host = "tcp://127.0.0.1:1"
`

// browser is one tab of Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, page string) browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.WindowSize(1120, 860), chromedp.WSURLReadTimeout(rig.Patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stopChromium := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() {
		closeTab()
		stopChromium()
	})
	b := browser{t, ctx}
	run(b, chromedp.Navigate(page))
	return b
}

func run[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func (b browser) text(expression string) string {
	b.t.Helper()
	return run(b, chromedp.Evaluate[string]("String("+expression+")"))
}

func (b browser) awaitText(text string) {
	b.t.Helper()
	rig.Eventually(b.t, "the page to show "+text, func() bool { return strings.Contains(b.text("document.body.innerText"), text) })
}

// screenshot takes a picture of the page, and saves it if there is a folder for that.
func (b browser) screenshot(name string) {
	b.t.Helper()
	picture := run(b, chromedp.FullScreenshot(100))
	if *screenshots != "" {
		if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644); err != nil {
			b.t.Error(err)
		}
	}
}

// download clicks a link, and returns the file that the browser saves under that name.
func (b browser) download(selector, name string) string {
	b.t.Helper()
	folder := b.t.TempDir()
	behavior := cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: folder}
	if _, err := chromedp.Call(b.ctx, cdpbrowser.SetDownloadBehavior, behavior); err != nil {
		b.t.Fatal(err)
	}
	b.text(fmt.Sprintf("document.querySelector(%q).click()", selector))
	var file []byte
	rig.Eventually(b.t, "the browser to save "+name, func() bool {
		file, _ = os.ReadFile(filepath.Join(folder, name))
		return len(file) > 0
	})
	return string(file)
}

func TestTheStatusPageFollowsAManager(t *testing.T) {
	r := rig.New(t, gitlabsim.Options{})
	manager := r.Start(rig.Config{Concurrent: 12, Global: "check_interval = 1", Tail: cells}, "--listen-address", "127.0.0.1:0")
	page := openBrowser(t, manager.URL())
	page.awaitText("0 of 12 jobs")
	page.text("window.neverReloaded = true")

	for _, script := range []string{"exit 1", "exit 2", "kill -9 $(ps -o ppid= -p $$)"} {
		r.Script(script).Expect(rig.Want{State: gitlab.Failed})
	}
	gate := filepath.Join(r.Dir, "gate")
	hold := func(name string) rig.Job {
		return r.Enqueue(gitlabsim.Spec{Name: name, Script: []string{"echo waiting", fmt.Sprintf("until [ -e %s ]; do sleep 0.2; done", gate)}}).AwaitLine("waiting")
	}
	var jobs []rig.Job
	for _, name := range []string{"build", "lint", "unit 1/2", "unit 2/2", "integration", "docs"} {
		jobs = append(jobs, hold(name))
	}
	page.awaitText("6 of 12 jobs")
	for _, text := range []string{"degraded", "the cell's limit is reached", "taking jobs", "paused", "127.0.0.1:1", "Queue time", "script", "system"} {
		page.awaitText(text)
	}
	page.awaitText("drill/app\t3\t0\t") // three jobs have ended, and the shell measures none
	if got, want := page.text(`document.querySelector("td a").href`), fmt.Sprintf("%s/drill/app/-/jobs/%d", r.GitLab.URL(), jobs[0].ID()); got != want {
		t.Errorf("the first job links to %s, want %s", got, want)
	}

	backgrounds := map[string]bool{}
	for _, scheme := range []string{"light", "dark"} {
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
		if _, err := chromedp.Call(page.ctx, emulation.SetEmulatedMedia, media); err != nil {
			t.Fatal(err)
		}
		backgrounds[page.text("getComputedStyle(document.body).backgroundColor")] = true
		page.screenshot("status-" + scheme)
	}
	if len(backgrounds) != 2 {
		t.Errorf("the backgrounds are %v, want one for light and one for dark", backgrounds)
	}

	const markup = `<img src=x onerror="document.title='broken'"><style>`
	jobs = append(jobs, hold(markup))
	page.awaitText(markup)
	if got := page.text(`[window.neverReloaded, document.images.length, performance.getEntriesByType("resource").filter(r => r.name != location.href).length]`); got != "true,0,0" {
		t.Errorf("never reloaded, images, other requests = %s", got)
	}
	for _, path := range []string{"/status", "/status.json", fmt.Sprint("/status.json?job=", jobs[0].ID()), "/usage.csv", "/metrics"} {
		if _, text := manager.Get(path); strings.Contains(text, r.Runner.Token) || strings.Contains(text, jobs[0].Token()) {
			t.Errorf("%s shows a token", path)
		}
	}

	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	page.awaitText("0 of 12 jobs")
	page.awaitText("drill/app\t10\t0\t")
	if file := page.download("#usage a", "berth-usage.csv"); !strings.Contains(file, "\ndrill/app,"+r.GitLab.URL()+",10,0,") {
		t.Errorf("the CSV is %q", file)
	}
	manager.Kill()
	page.awaitText("The manager does not answer")
}
