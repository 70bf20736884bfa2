package intake

import (
	"bytes"
	"context"
	"time"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/joblog"
	"github.com/berth-ci/berth/internal/version"
)

// preambleTimeout is short: until the job is placed, this process holds its only record.
const preambleTimeout = time.Second

// preamble is the part of a job's log that the manager writes. The plan has it too, so the agent sends what did not arrive.
type preamble struct {
	supervisor *supervisor
	// plan is the latest that the job has had.
	plan   *job.Plan
	text   []byte
	stored int64
}

func (p *preamble) follow(plan *job.Plan, text []byte) {
	p.plan = plan
	p.add(text)
}

func (p *preamble) add(text []byte) {
	p.text = append(p.text, text...)
	p.plan.Preamble = p.text
	ctx, cancel := context.WithTimeout(p.supervisor.ctx, preambleTimeout)
	defer cancel()
	size, err := p.supervisor.appendDespiteRefusals(ctx, p.stored, p.text[p.stored:])
	if err != nil {
		p.supervisor.log.Debug("The log's first lines are left to the agent", "error", err)
		return
	}
	p.stored = min(size, int64(len(p.text)))
}

func (p *preamble) say(line string) {
	var text bytes.Buffer
	joblog.New(&text, p.plan.Record.LogOptions()).Printf("%s", line)
	p.add(text.Bytes())
}

// firstLines are all that there is to read while a job waits for its pod. Only the first cell's are signed.
func (r *runner) firstLines(plan *job.Plan, in *cell, signed bool) []byte {
	var text bytes.Buffer
	log := joblog.New(&text, plan.LogOptions(0))
	if signed {
		log.Printf("Running with berth %s (%s)", version.Release, version.Revision())
		log.Printf("  on %s %s, system ID: %s", r.Name, gitlab.ShortToken(r.Token), r.identity.SystemID)
	}
	end := log.Section("prepare_executor", `Preparing the "`+in.Runner.Executor+`" executor`)
	if in.name != "" {
		log.Printf("Using cell %s", in.name)
	}
	if plan.Build.Image != "" {
		log.Printf("Using image %s...", plan.Build.Image)
	}
	for _, note := range plan.Notes {
		log.Printf("%s", note)
	}
	for _, warning := range plan.Warnings {
		log.Warnf("%s", warning)
	}
	end()
	return text.Bytes()
}
