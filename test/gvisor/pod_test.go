//go:build e2e && linux

package gvisor

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/executor/kubernetes/jobpod"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/internal/job"
	"github.com/berth-ci/berth/internal/job/planner"
	"github.com/berth-ci/berth/test/rig"
)

// pod is a job's pod, running in a sandbox of its own.
type pod struct {
	*sandbox
	rig.Job
	build, helper *container
}

// startJob queues a job and starts the pod that a manager would create for it.
func startJob(t *testing.T, wanted gitlabsim.Spec) *pod {
	t.Helper()
	r := rig.New(t, gitlabsim.Options{})
	r.Executor = "kubernetes"
	wanted.Image = busyboxImage
	p := &pod{sandbox: newSandbox(t), Job: r.Enqueue(wanted)}
	objects := takeJob(t, r)
	if class := objects.Pod.Spec.RuntimeClassName; class == nil || *class != "gvisor" {
		t.Fatal("the pod does not ask for the gvisor RuntimeClass")
	}

	for _, volume := range objects.Pod.Spec.Volumes {
		p.makeVolume(volume, objects.SecretData[0])
	}
	started := map[string]*container{}
	for _, c := range objects.Pod.Spec.Containers {
		started[c.Name] = p.start(c.Name, c.Image, p.specOf(c))
	}
	p.build, p.helper = started[jobpod.BuildName], started[jobpod.HelperName]
	return p
}

// takeJob is the manager's part.
func takeJob(t *testing.T, r *rig.Rig) jobpod.Objects {
	t.Helper()
	text := r.TOML(rig.Config{Global: `agent_image = "` + agentImage + `"`, Table: `runtime_class_name = "gvisor"`})
	parsed, _, err := config.Parse("config.toml", []byte(text))
	must(t, err)
	runner := &parsed.Runners[0]
	template, err := jobpod.NewTemplate(runner, parsed.AgentImage)
	must(t, err)

	endpoint := gitlab.Endpoint{URL: r.GitLab.URL()}
	client, err := gitlab.NewClient(endpoint)
	must(t, err)
	defer client.Close()
	answer, err := client.RequestJob(gitlab.Identity{Token: r.Runner.Token, Info: gitlab.NewInfo(r.Executor, true)}, "")
	if answer.Job == nil {
		t.Fatalf("GitLab gave no job: %v", err)
	}

	plan, err := planner.Build(planner.Input{
		Payload: answer.Job, Record: job.NewRecord(answer.Job, endpoint.URL, time.Now()),
		Runner: runner, GitLab: endpoint, ExecutorInfo: template.ExecutorInfo(), ContactTimeout: rig.Patience,
	})
	must(t, err)
	must(t, template.Validate(plan))
	objects, err := template.Build(plan, jobpod.Identity{Name: "job"}, time.Now())
	must(t, err)
	return objects
}

func (p *pod) volume(name string) string { return filepath.Join(p.dir, "volumes", name) }

func (p *pod) terminationLog(container string) string { return filepath.Join(p.dir, container+".log") }

func (p *pod) makeVolume(volume corev1.Volume, secret map[string][]byte) {
	dir := p.volume(volume.Name)
	must(p.t, os.MkdirAll(dir, 0o755))
	switch {
	case volume.EmptyDir != nil:
		must(p.t, os.Chmod(dir, 0o777))
	case volume.Secret != nil:
		for _, item := range volume.Secret.Items {
			must(p.t, os.WriteFile(filepath.Join(dir, item.Path), secret[item.Key], 0o644))
		}
	case volume.DownwardAPI != nil: // its annotations are not set, so the files are empty
		for _, item := range volume.DownwardAPI.Items {
			must(p.t, os.WriteFile(filepath.Join(dir, item.Path), nil, 0o644))
		}
	default:
		p.t.Fatalf("volume %s is of a kind that needs a kubelet", volume.Name)
	}
}

// specOf translates a container as the kubelet and containerd do.
func (p *pod) specOf(c corev1.Container) *spec {
	s := newSpec(slices.Concat(c.Command, c.Args)...)
	for _, variable := range c.Env {
		s.Process.Env = append(s.Process.Env, variable.Name+"="+variable.Value)
	}
	if security := c.SecurityContext; security != nil && security.RunAsUser != nil {
		s.Process.User.UID, s.Process.Capabilities = *security.RunAsUser, nil
		s.Process.User.GID = *cmp.Or(security.RunAsGroup, new(int64))
	}
	for _, m := range c.VolumeMounts {
		s.bind(p.volume(m.Name), m.MountPath, m.ReadOnly)
	}
	must(p.t, os.WriteFile(p.terminationLog(c.Name), nil, 0o666))
	s.bind(p.terminationLog(c.Name), cmp.Or(c.TerminationMessagePath, corev1.TerminationMessagePathDefault), false)
	return s
}

// outcome waits for both containers to exit cleanly by themselves, and returns the helper's termination message.
func (p *pod) outcome() job.Outcome {
	p.t.Helper()
	for _, c := range []*container{p.helper, p.build} {
		if !c.await() {
			p.t.Fatalf("container %s is still running\n%s", c.name, p.Snapshot().Text())
		}
		if state := c.cmd.ProcessState; !state.Success() {
			p.t.Fatalf("container %s ended with %s\n%s", c.name, state, p.Snapshot().Text())
		}
	}
	message, err := os.ReadFile(p.terminationLog(jobpod.HelperName))
	must(p.t, err)
	outcome, ok := job.DecodeOutcome(message)
	if !ok {
		p.t.Fatalf("the helper's termination message is no outcome: %q", message)
	}
	return outcome
}
