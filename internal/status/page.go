package status

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"sync"
	"time"
)

//go:embed page.html
var pageSource string

// mostListed keeps the page of a large manager readable. The JSON has all jobs.
const mostListed = 100

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"since":    func(now, then time.Time) string { return brief(now.Sub(then)) },
		"listed":   func(jobs []Job) []Job { return jobs[:min(len(jobs), mostListed)] },
		"unlisted": func(jobs []Job) int { return max(len(jobs)-mostListed, 0) },
	}).Parse(pageSource))
})

func servePage(w http.ResponseWriter, report Report) {
	nonce := rand.Text()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Content-Security-Policy", fmt.Sprintf("default-src 'none'; img-src data:; connect-src 'self'; style-src 'nonce-%s'; script-src 'nonce-%[1]s'", nonce))
	_ = page().Execute(w, struct { // it fails only if the reader has gone
		Report
		Nonce string
	}{report, nonce})
}
