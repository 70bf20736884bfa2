package status

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"fmt"
	"net/http"
	"strconv"
	"time"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

var (
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// maxListedJobs caps each runner's jobs on the page, so that it stays readable. The JSON has all of them.
const maxListedJobs = 100

// maxListedProjects does the same for the use by project. The CSV has all of them.
const maxListedProjects = 20

func servePage(w http.ResponseWriter, report Report) {
	nonce := rand.Text()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Content-Security-Policy", fmt.Sprintf("default-src 'none'; img-src data:; connect-src 'self'; style-src 'nonce-%s'; script-src 'nonce-%[1]s'", nonce))
	_ = page(report, g.Attr("nonce", nonce)).Render(w) // it fails only if the reader has gone
}

func page(r Report, nonce g.Node) g.Node {
	verdict := string(r.Verdict())
	return h.Doctype(h.HTML(h.Lang("en"),
		h.Head(
			h.Meta(h.Charset("utf-8")),
			h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
			h.TitleEl(g.Text("Berth: "+verdict)),
			h.Link(h.Rel("icon"), h.Href("data:,")),
			h.StyleEl(nonce, g.Raw(pageStyle)),
		),
		h.Body(
			h.P(h.ID("lost"), h.Class("broken"), h.Role("alert"), g.Attr("hidden"), g.Text("The manager does not answer. This is what it last said.")),
			h.Main(
				h.Header(
					h.H1(g.Text("Berth is "), h.Span(h.ID("verdict"), h.Class(verdict), g.Text(verdict))),
					h.Span(g.Textf("%d of %d jobs", r.JobCount(), r.Concurrent)),
					h.Span(h.Class("faint"),
						g.Map(r.Managers, func(m Manager) g.Node {
							return g.Textf("%s · %s · %s · %s · ", m.Host, m.SystemID, m.Phase, m.Version)
						}),
						g.Text(r.Time.UTC().Format("15:04:05 MST"))),
				),
				g.Map(r.Managers, func(m Manager) g.Node { return staleNotice(m.Config.Error) }),
				g.Map(r.Runners, func(runner Runner) g.Node { return runnerSection(runner, r.Time, r.failuresPeriod()) }),
				g.Iff(r.Usage != nil, func() g.Node { return usageSection(r.Usage) }),
			),
			h.Script(nonce, g.Raw(pageScript)),
		),
	))
}

func runnerSection(r Runner, now time.Time, failuresPeriod string) g.Node {
	unlisted := len(r.Jobs) - maxListedJobs
	return h.Section(
		h.Header(h.H2(g.Text(r.Name)), h.Span(h.Class("faint"), g.Text(r.URL)), g.If(r.QueueTime() != "", h.Span(g.Text("Queue time: "+r.QueueTime())))),
		g.If(r.Trouble != "", h.P(h.Class("broken"), g.Text(r.Trouble))),
		g.If(r.OverdueRequests > 0, h.P(h.Class("degraded"), g.Text(r.overdueNotice()))),
		staleNotice(r.Stale),
		g.If(len(r.Cells) > 0, h.Table(headings("Cell", "Executor", "Jobs and room", "State"), g.Map(r.Cells, cellRow))),
		g.If(len(r.Failures) == 0, h.P(h.Class("faint"), g.Text("No failures "+failuresPeriod+"."))),
		g.If(len(r.Failures) > 0, h.Div(h.Class("pair"),
			countTable("Failures "+failuresPeriod+", by cause", r.ByCause(), len(r.Failures)),
			countTable("By node", r.ByNode(), len(r.Failures)),
		)),
		g.If(len(r.Jobs) > 0, g.Group{h.H3(g.Text("Jobs")), h.Table(
			headings("Job", "Name", "Project", "Stage", "Size", "Cell", "Node", "State", "Age"),
			g.Map(r.Jobs[:min(len(r.Jobs), maxListedJobs)], func(job Job) g.Node { return jobRow(job, now) }),
		)}),
		g.If(unlisted > 0, h.P(h.Class("faint"), g.Textf("%d more are in ", unlisted), h.A(h.Href("status.json"), g.Text("status.json")), g.Text("."))),
	)
}

func usageSection(u *Usage) g.Node {
	unlisted := len(u.Projects) - maxListedProjects
	group := func(title, columns string) g.Node { return h.Th(h.ColSpan(columns), g.Text(title)) }
	return h.Section(h.ID("usage"),
		h.Header(h.H2(g.Text("Use by project")), h.Span(h.Class("faint"), g.Text(u.period())), h.A(h.Href("usage.csv"), g.Text("Download CSV"))),
		g.If(len(u.Projects) == 0, h.P(h.Class("faint"), g.Text("No job has ended yet."))),
		g.If(len(u.Projects) > 0, h.Table(h.Class("numbers"),
			h.Tr(h.Class("groups"), group("", "4"), group("CPU, in core-minutes", "3"), group("Memory, in GiB-minutes", "3")),
			headings("Project", "Jobs", "Measured", "Job-minutes", "Requested", "Used", "Unused", "Requested", "Used", "Unused"),
			g.Map(u.rows(maxListedProjects), func(row []string) g.Node {
				return h.Tr(isolatedCell(row[0]), g.Map(row[1:], func(number string) g.Node { return h.Td(g.Text(number)) }))
			}),
		)),
		g.If(unlisted > 0, h.P(h.Class("faint"), g.Textf("%d more are in the CSV.", unlisted))),
		h.P(h.Class("faint"), g.Text("The largest waste is first. CPU and memory count only jobs that were measured, each at its peak. "+
			"These are this manager's jobs of the last 24 hours, and a restart clears them.")),
	)
}

// isolatedCell keeps a name in another script's direction from turning its row around.
func isolatedCell(text string) g.Node { return h.Td(h.Class("text"), g.El("bdi", g.Text(text))) }

func staleNotice(why string) g.Node {
	return g.If(why != "", h.P(h.Class("degraded"), g.Text("Earlier settings are still in use: "+why)))
}

func headings(names ...string) g.Node {
	return h.Tr(g.Map(names, func(name string) g.Node { return h.Th(g.Text(name)) }))
}

func progressBar(class string, value, most int) g.Node {
	return h.Progress(h.Class(class), h.Value(strconv.Itoa(value)), h.Max(strconv.Itoa(max(most, 1))))
}

func orDash(text string) g.Node { return g.Text(cmp.Or(text, "–")) }

func cellRow(c Cell) g.Node {
	return h.Tr(
		h.Td(orDash(c.Name)), h.Td(g.Text(c.Executor)),
		h.Td(progressBar(string(c.State), c.Jobs, c.Size()), g.Textf("%d of %d", c.Jobs, c.Size())),
		h.Td(h.Class("text wide"), h.B(h.Class(string(c.State)), g.Text(c.State.Label())), g.Text(" "+c.Why),
			g.If(c.quotaNotice() != "", h.Div(h.Class("faint"), g.Text(c.quotaNotice()))),
			g.If(c.WarmPods != nil, h.Div(h.Class("faint"), g.Text(c.WarmPods.String()))), staleNotice(c.Stale)),
	)
}

func countTable(title string, counts []Count, all int) g.Node {
	return h.Div(h.H3(g.Text(title)), h.Table(g.Map(counts, func(c Count) g.Node {
		class := "faint"
		if c.System > 0 {
			class = "broken"
		}
		return h.Tr(h.Td(h.Class("text wide"), g.Text(c.Name)), h.Td(progressBar(class, c.All, all), g.Textf("%d", c.All)))
	})))
}

func jobRow(job Job, now time.Time) g.Node {
	number := g.Textf("#%d", job.ID)
	if job.URL != "" {
		number = h.A(h.Href(job.URL), number)
	}
	row := h.Tr(
		h.Td(number), isolatedCell(job.Name), isolatedCell(job.Project), isolatedCell(job.Stage), h.Td(orDash(job.Size.String())),
		h.Td(orDash(job.Cell)), h.Td(h.Class("text"), orDash(job.Node)),
		h.Td(h.Class(job.State()), g.Text(job.phaseLabel())), h.Td(g.Text(formatDuration(now.Sub(job.Accepted)))),
	)
	if job.Waiting == "" {
		return row
	}
	return g.Group{row, h.Tr(h.Td(), h.Td(h.Class("text degraded"), h.ColSpan("8"), g.El("bdi", g.Text("Waiting for "+job.Waiting))))}
}
