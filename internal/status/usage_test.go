package status

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-ci/berth/internal/job"
)

const gib = 1 << 30

// minuteJob is a job of the project that has run for a minute, until that time.
func minuteJob(project string, at time.Time, requests Size, peaks job.Peaks) JobDetail {
	detail := JobDetail{Job: Job{Project: project}, GitLab: "https://gitlab.example.com", Runner: "ci", Requests: requests}
	detail.Timeline.Enter(StateChange{State: StateRunning, At: at.Add(-time.Minute)})
	return endedAt(detail, at, job.Outcome{Peaks: peaks})
}

func usageOf(started time.Time, jobs ...JobDetail) *Usage {
	var counter UsageCounter
	for _, ended := range jobs {
		counter.Add(ended)
	}
	return new(counter.Usage(started, noon))
}

func joinedRows(usage *Usage) (rows []string) {
	for _, row := range usage.rows(len(usage.Projects)) {
		rows = append(rows, strings.Join(row, " "))
	}
	return rows
}

func TestOnlyWhatWasMeasuredCountsAsWaste(t *testing.T) {
	large := Size{MilliCPU: 8000, MemoryBytes: 64 * gib}
	usage := usageOf(noon,
		minuteJob("unmeasured", noon, large, job.Peaks{}),
		minuteJob("unmeasured", noon, large, job.Peaks{}),
		minuteJob("no-requests", noon, Size{}, job.Peaks{MilliCPU: 1000, MemoryBytes: gib}),
		minuteJob("out-of-memory", noon, large, job.Peaks{MemoryBytes: gib, OutOfMemory: true}),
		minuteJob("cpu", noon, Size{MilliCPU: 3000}, job.Peaks{MilliCPU: 1000}),
		minuteJob("memory", noon, Size{MemoryBytes: 5 * gib}, job.Peaks{MemoryBytes: gib}),
		minuteJob("forger", noon, large, job.Peaks{MilliCPU: 1000, MemoryBytes: gib}),
		minuteJob("forger", noon, large, job.Peaks{MilliCPU: 100_000, MemoryBytes: 1000 * gib}),
	)
	equal(t, "the rows", joinedRows(usage), []string{
		"forger 2 2 2.0 16.0 101.0 7.0 128.0 1001.0 63.0",
		"cpu 1 1 1.0 3.0 1.0 2.0 - - -",
		"memory 1 1 1.0 - - - 5.0 1.0 4.0",
		"unmeasured 2 0 2.0 - - - - - -",
		"no-requests 1 1 1.0 - 1.0 - - 1.0 -",
		"out-of-memory 1 1 1.0 - - - 64.0 1.0 0.0",
	})
}

func TestUsageGoesBackADayToTheFullHour(t *testing.T) {
	var counter UsageCounter
	for hour := range 100 {
		counter.Add(minuteJob("busy", noon.Add(time.Duration(hour)*time.Hour), Size{}, job.Peaks{}))
	}
	counter.Add(minuteJob("gone", noon, Size{}, job.Peaks{}))
	usage := counter.Usage(noon, noon.Add(99*time.Hour+30*time.Minute))
	equal(t, "the start", usage.Since, noon.Add(75*time.Hour))
	equal(t, "the rows", joinedRows(&usage), []string{"busy 25 0 25.0 - - - - - -"})
	equal(t, "the projects that are kept", len(counter.projects), 1)
}

func TestTooManyProjectsLoseNoJobAndHideNoWaste(t *testing.T) {
	var counter UsageCounter
	const small = 3 * maxUsageProjects
	for i := range small {
		if i == small/2 {
			counter.Add(minuteJob("wasteful", noon, Size{MilliCPU: 2000}, job.Peaks{MilliCPU: 1000}))
		}
		counter.Add(minuteJob(fmt.Sprint("small/", i), noon, Size{}, job.Peaks{}))
		if len(counter.projects) > maxUsageProjects {
			t.Fatalf("it counts %d projects apart", len(counter.projects))
		}
	}
	projects := counter.Usage(noon, noon).Projects
	var all Totals
	for _, project := range projects {
		all.Add(project.Totals)
	}
	equal(t, "the first and the last", []string{projects[0].Project, projects[len(projects)-1].Project}, []string{"wasteful", OtherProjects})
	equal(t, "the jobs", all.Jobs, small+1)
}

func TestUsageIsMergedOverManagersOfAnyRelease(t *testing.T) {
	wasteful := func(project string) JobDetail {
		return minuteJob(project, noon, Size{MilliCPU: 2000}, job.Peaks{MilliCPU: 1000})
	}
	elsewhere := wasteful("b")
	elsewhere.GitLab = "https://other.example.com"
	first, restarted, released := replica("first", nil), replica("restarted", nil), replica("released", nil)
	first.Usage = usageOf(noon.Add(-48*time.Hour), wasteful("a"), wasteful("b"))
	restarted.Usage = usageOf(noon.Add(-time.Hour), wasteful("b"), elsewhere)

	expectRows(t, Merge(first, restarted, released),
		"jobs that ended since 2026-03-03 12:00 UTC, and for some managers only since 2026-03-04 11:00 UTC",
		"UNUSED b (https://gitlab.example.com) 2 2 2.0 4.0 2.0 2.0 - - - a (https://gitlab.example.com) 1 1 1.0 2.0 1.0 1.0 - - - b (https://other.example.com) 1",
		"are not counted: released")
	equal(t, "the first manager's own jobs", first.Usage.Projects[1].Jobs, 1)
	equal(t, "the usage of an earlier release", Merge(released).Usage, nil)
}

func TestTheTableListsFiveProjectsUnlessAskedForAll(t *testing.T) {
	var jobs []JobDetail
	for i := range 7 {
		jobs = append(jobs, minuteJob(fmt.Sprint("group/", i), noon, Size{}, job.Peaks{}))
	}
	report := replica("a", nil)
	report.Usage = usageOf(noon, jobs...)
	expectRows(t, Merge(report), "group/4 1 0 1.0 - - - - - - --projects lists 2 more")
	var table strings.Builder
	if err := WriteTable(&table, Merge(report), TableOptions{Projects: true}); err != nil {
		t.Fatal(err)
	}
	expectText(t, table.String(), "group/6")
}

func TestANameStaysTextInASpreadsheet(t *testing.T) {
	for name, want := range map[string]string{
		"web/shop":          "web/shop",
		"3d/engine":         "3d/engine",
		"größe/日本語":         "größe/日本語",
		`a,"b"`:             `a,"b"`,
		"=cmd|' /C calc'!A": "'=cmd|' /C calc'!A",
		"+a":                "'+a",
		"-a":                "'-a",
		"@SUM(A1)":          "'@SUM(A1)",
		"＝a":                "'＝a",
		"\t=a":              "' =a",
		"a\r\n=b":           "a  =b",
		"a;=b":              "a;'=b",
		"=1":                "'=1",
		"2024/01":           "'2024/01",
		"a\xffb":            "a\uFFFDb",
	} {
		var file strings.Builder
		usage := usageOf(second(-60), minuteJob(name, noon, Size{MilliCPU: 1500, MemoryBytes: gib}, job.Peaks{MilliCPU: 500}))
		if err := WriteCSV(&file, *usage, noon); err != nil {
			t.Fatal(err)
		}
		text, isMarked := strings.CutPrefix(file.String(), "\xef\xbb\xbf")
		rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		if err != nil || !isMarked {
			t.Fatalf("%v in %q", err, file.String())
		}
		equal(t, name, rows[1:], [][]string{{
			want, "https://gitlab.example.com", "1", "1", "1.0000", "1.5000", "0.5000", "1.0000", "", "", "",
			"2026-03-04T11:59:00Z", "2026-03-04T11:59:00Z", "2026-03-04T12:00:00Z",
		}})
	}
}

func TestMetricsByProjectAreOptInAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := NewServer("r_1")
		var metrics ProjectMetrics
		server.Metrics.MustRegister(&metrics)
		add := func(limit int, projects ...string) {
			for _, project := range projects {
				metrics.Add(minuteJob(project, time.Now(), Size{MilliCPU: 2000}, job.Peaks{MilliCPU: 500}), limit)
			}
		}
		series := func(name string) (lines []string) {
			for line := range strings.Lines(get(server.Routes(false), "/metrics").Body.String()) {
				if rest, isMatch := strings.CutPrefix(line, name+`{project="`); isMatch {
					lines = append(lines, strings.Replace(strings.TrimSpace(rest), `",runner_name="ci"}`, "", 1))
				}
			}
			return lines
		}
		add(0, "a")
		equal(t, "the series while it is off", series("berth_project_jobs_total"), nil)
		add(2, "a", "b", "c", "d", "a")
		equal(t, "the jobs", series("berth_project_jobs_total"), []string{"(other) 2", "a 2", "b 1"})
		equal(t, "the unused CPU", series("berth_project_cpu_unused_core_seconds_total"), []string{"(other) 180", "a 180", "b 90"})

		time.Sleep(projectSeriesIdleTime)
		add(2, "a", "c")
		time.Sleep(time.Minute)
		equal(t, "the jobs once b is idle", series("berth_project_jobs_total"), []string{"(other) 3", "a 3"})
		add(2, "c")
		equal(t, "the jobs once c has its room", series("berth_project_jobs_total"), []string{"(other) 3", "a 3", "c 1"})
	})
}
