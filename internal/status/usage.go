package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// OtherProjects is the name under which projects are added up that have no row of their own. No path in GitLab has parentheses.
const OtherProjects = "(other)"

// bytesPerCore is how much memory counts as one core when waste is ranked. It is the ratio of the clouds' general-purpose machines.
const bytesPerCore = 4 << 30

// Usage is what the jobs that ended in a period have used, by project.
type Usage struct {
	// Since is when the period begins. It ends at the report's Time.
	Since time.Time `json:"since"`
	// CompleteSince is later than Since if one of the managers has counted for less long than another.
	CompleteSince time.Time `json:"complete_since"`
	// Projects has the largest waste first, and OtherProjects last.
	Projects []ProjectUsage `json:"projects"`
	// Uncounted names the managers of a merged report that have sent no usage, since they are starting or of an earlier release.
	Uncounted []string `json:"uncounted,omitempty"`
}

// ProjectUsage is what one project's jobs have used.
type ProjectUsage struct {
	ProjectKey
	Totals
}

// ProjectKey identifies a project by its path and the URL of its GitLab.
type ProjectKey struct {
	Project string `json:"project"`
	GitLab  string `json:"gitlab,omitempty"`
}

// Totals adds up jobs that have ended.
type Totals struct {
	Jobs int `json:"jobs"`
	// MeasuredJobs are those that have reported a peak.
	MeasuredJobs int `json:"measured_jobs"`
	// JobSeconds is their run time, without any wait.
	JobSeconds float64       `json:"job_seconds"`
	CPU        ResourceTotal `json:"cpu_core_seconds,omitzero"`
	Memory     ResourceTotal `json:"memory_byte_seconds,omitzero"`
}

// ResourceTotal is amounts of CPU or memory, each multiplied by its job's run time. A job whose peak was not measured adds nothing.
type ResourceTotal struct {
	Requested float64 `json:"requested"`
	// Used takes each job to have been at its peak throughout.
	Used float64 `json:"used"`
	// Unused is what jobs requested above their own peaks. So a job that exceeds its request, or says so, hides no other job's waste.
	Unused float64 `json:"unused"`
}

// TotalsOf returns the totals of one job that has ended.
func TotalsOf(ended JobDetail) Totals {
	seconds := ended.RunTime().Seconds()
	totals := Totals{
		Jobs:         1,
		MeasuredJobs: boolToInt(ended.Peaks != Size{}),
		JobSeconds:   seconds,
		CPU:          resourceTotal(ended.Requests.MilliCPU, ended.Peaks.MilliCPU, seconds/1000),
		Memory:       resourceTotal(ended.Requests.MemoryBytes, ended.Peaks.MemoryBytes, seconds),
	}
	if ended.OutOfMemory { // its peak is less than it needed
		totals.Memory.Unused = 0
	}
	return totals
}

func resourceTotal(request, peak int64, factor float64) ResourceTotal {
	if peak == 0 {
		return ResourceTotal{}
	}
	return ResourceTotal{Requested: float64(request) * factor, Used: float64(peak) * factor, Unused: float64(max(request-peak, 0)) * factor}
}

// Add adds other to the totals.
func (t *Totals) Add(other Totals) {
	t.Jobs += other.Jobs
	t.MeasuredJobs += other.MeasuredJobs
	t.JobSeconds += other.JobSeconds
	t.CPU.add(other.CPU)
	t.Memory.add(other.Memory)
}

func (r *ResourceTotal) add(other ResourceTotal) {
	r.Requested += other.Requested
	r.Used += other.Used
	r.Unused += other.Unused
}

// waste returns the unused CPU and memory as one figure, in core-seconds.
func (t *Totals) waste() float64 { return t.CPU.Unused + t.Memory.Unused/bytesPerCore }

// byWaste orders projects by their waste and then their run time, from the largest, with OtherProjects last.
func byWaste(a, b ProjectUsage) int {
	return cmp.Or(
		boolToInt(a.Project == OtherProjects)-boolToInt(b.Project == OtherProjects),
		cmp.Compare(b.waste(), a.waste()),
		cmp.Compare(b.JobSeconds, a.JobSeconds),
		cmp.Compare(a.Project, b.Project),
		cmp.Compare(a.GitLab, b.GitLab),
	)
}

// mergeUsage adds up the usage in the reports of those managers. It returns nil if none has any.
func mergeUsage(reports []Report, managers []Manager) *Usage {
	merged := Usage{Projects: []ProjectUsage{}}
	rows := map[ProjectKey]int{}
	var starts []time.Time
	for i, report := range reports {
		if report.Usage == nil {
			merged.Uncounted = append(merged.Uncounted, managers[i].Name)
			continue
		}
		starts = append(starts, report.Usage.Since)
		for _, project := range report.Usage.Projects {
			if at, isListed := rows[project.ProjectKey]; isListed {
				merged.Projects[at].Add(project.Totals)
				continue
			}
			rows[project.ProjectKey] = len(merged.Projects)
			merged.Projects = append(merged.Projects, project)
		}
	}
	if len(starts) == 0 {
		return nil
	}
	merged.Since = slices.MinFunc(starts, time.Time.Compare)
	merged.CompleteSince = slices.MaxFunc(starts, time.Time.Compare)
	slices.SortFunc(merged.Projects, byWaste)
	return &merged
}

// period says which jobs are counted, as in "jobs that ended since 2026-01-02 15:00 UTC".
func (u *Usage) period() string {
	text := "jobs that ended since " + formatMinute(u.Since)
	if formatMinute(u.CompleteSince) != formatMinute(u.Since) {
		text += ", and for some managers only since " + formatMinute(u.CompleteSince)
	}
	return text
}

// UsageCoverage says how many managers and what period the use by project covers. merged is the merge of the reports.
func (a Answers) UsageCoverage(merged Report) string {
	if merged.Usage == nil {
		return ""
	}
	counted := len(a.Reports) - len(merged.Usage.Uncounted)
	return fmt.Sprintf("The use by project covers %d of the %s asked, and %s. A restart or a rollout clears a manager's figures.",
		counted, countManagers(len(a.Reports)+len(a.Failures)), merged.Usage.period())
}

func countManagers(count int) string {
	if count == 1 {
		return "1 manager"
	}
	return fmt.Sprintf("%d managers", count)
}

// NoUsage explains a merged report that has no Usage.
const NoUsage = "the managers are starting or of an earlier release, so they have no use by project"

// Omission says which managers are not counted, or is empty.
func (u *Usage) Omission() string {
	if len(u.Uncounted) == 0 {
		return ""
	}
	return "managers that are starting or of an earlier release are not counted: " + strings.Join(u.Uncounted, ", ")
}

func formatMinute(at time.Time) string { return at.UTC().Format("2006-01-02 15:04 MST") }

// rows returns the first projects as the page and the table show them: the name, and then jobs, measured jobs,
// job-minutes, and requested, used and unused CPU and memory.
func (u *Usage) rows(most int) (rows [][]string) {
	instances := map[string]bool{}
	for _, project := range u.Projects {
		instances[project.GitLab] = true
	}
	delete(instances, "")
	for _, project := range u.Projects[:min(len(u.Projects), most)] {
		name := project.Project
		if len(instances) > 1 && project.GitLab != "" {
			name += " (" + project.GitLab + ")"
		}
		row := []string{name, fmt.Sprint(project.Jobs), fmt.Sprint(project.MeasuredJobs), formatAmount(project.JobSeconds / minuteSeconds)}
		rows = append(rows, slices.Concat(row, project.CPU.columns(minuteSeconds), project.Memory.columns(gibMinuteByteSeconds)))
	}
	return rows
}

// The units in which people are shown the totals.
const (
	minuteSeconds        = 60
	gibMinuteByteSeconds = 60 << 30
)

// columns returns requested, used and unused in that unit. A dash stands for what is not known, so that it is not read as none.
func (r *ResourceTotal) columns(unit float64) []string {
	switch {
	case r.Used == 0:
		return []string{"-", "-", "-"}
	case r.Requested == 0:
		return []string{"-", formatAmount(r.Used / unit), "-"}
	}
	return []string{formatAmount(r.Requested / unit), formatAmount(r.Used / unit), formatAmount(r.Unused / unit)}
}

func formatAmount(amount float64) string {
	if amount > 0 && amount < 0.05 {
		return "<0.1"
	}
	return fmt.Sprintf("%.1f", amount)
}
