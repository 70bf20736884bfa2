package planner

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func vaultSecret(path string) gitlab.Secret {
	source := &gitlab.VaultSecret{Engine: gitlab.VaultEngine{Name: "kv-v1"}, Path: path}
	source.Server.Auth.Name = "jwt"
	return gitlab.Secret{Vault: source}
}

// planned goes through both steps of planning, for a job that has the variable BIG of 64 KiB.
func planned(edit func(*gitlab.Payload)) (*job.Plan, error) {
	in := dockerInput(func(payload *gitlab.Payload) {
		edit(payload)
		payload.Variables = append(payload.Variables, gitlab.Variable{Key: "BIG", Value: strings.Repeat("x", 64<<10)})
	})
	if _, err := SecretRequests(in); err != nil {
		return nil, err
	}
	return Build(in)
}

func TestAJobPastALimitIsRefusedWithTheCause(t *testing.T) {
	const expansion = "expand to more than the limit of 4 MiB"
	references, paths := strings.Repeat("$BIG", 65), []string{"out"}
	type payload = gitlab.Payload
	variable := func(variable gitlab.Variable) func(*payload) {
		return func(p *payload) { p.Variables = append(p.Variables, variable) }
	}
	service := func(image gitlab.Image) func(*payload) {
		return func(p *payload) { p.Services = []gitlab.Image{image} }
	}
	for name, c := range map[string]struct {
		edit func(*payload)
		want string
	}{
		"references in a variable": {variable(gitlab.Variable{Key: "V", Value: references}), expansion + ", which is reached in V"},
		"references in many variables": {func(p *payload) {
			for i := range 65 {
				p.Variables = append(p.Variables, gitlab.Variable{Key: "V" + strconv.Itoa(i), Value: "$BIG"})
			}
		}, expansion},
		"references in masked variables that lose": {func(p *payload) {
			p.Variables = slices.Repeat([]gitlab.Variable{{Key: "V", Value: "$BIG", Masked: true}}, 65)
		}, expansion},
		"references to text that JSON makes longer": {func(p *payload) {
			p.Variables = []gitlab.Variable{{Key: "A", Value: strings.Repeat("\x01", 64<<10)}, {Key: "B", Value: strings.Repeat("$A", 11)}}
		}, expansion},
		"references in GIT_CLONE_PATH": {variable(gitlab.Variable{Key: "GIT_CLONE_PATH", Value: references}), expansion},
		"references in the image":      {func(p *payload) { p.Image.Name = references }, expansion},
		"references in a cache's key":  {func(p *payload) { p.Cache = []gitlab.Cache{{Key: references, Paths: paths}} }, expansion},
		"references in a fallback key": {func(p *payload) {
			p.Cache = []gitlab.Cache{{Key: "k", FallbackKeys: []string{references}, Paths: paths}}
		}, expansion},
		"references in a cache's policy":     {func(p *payload) { p.Cache = []gitlab.Cache{{Policy: references, Paths: paths}} }, expansion},
		"references in a release":            {func(p *payload) { p.Steps = []gitlab.Step{{Name: "release", Script: []string{references}}} }, expansion},
		"references in a secret":             {func(p *payload) { p.Secrets = map[string]gitlab.Secret{"S": vaultSecret(references)} }, expansion},
		"references in a service's name":     {service(gitlab.Image{Name: references}), expansion},
		"references in a service's variable": {service(gitlab.Image{Name: "db", Variables: []gitlab.Variable{{Key: "V", Value: references}}}), expansion},

		"masked values":       {variable(gitlab.Variable{Key: "V", Value: strings.Repeat("x", 2<<20), Masked: true}), "masked values is over the limit of 2 MiB"},
		"a setting":           {variable(gitlab.Variable{Key: "GIT_CLEAN_FLAGS", Value: "$BIG$BIG"}), "GIT_CLEAN_FLAGS is over the limit of 128 KiB"},
		"the project's path":  {variable(gitlab.Variable{Key: "GIT_CLONE_PATH", Value: "/builds/$BIG"}), "GIT_CLONE_PATH is over the limit of 4 KiB"},
		"registry logins":     {variable(gitlab.Variable{Key: "DOCKER_AUTH_CONFIG", Value: strings.Repeat("$BIG", 5)}), "credentials is over the limit of 256 KiB"},
		"the image's name":    {func(p *payload) { p.Image.Name = "$BIG" }, "image's name is over the limit of 1 KiB"},
		"the image's user":    {func(p *payload) { p.Image.ExecutorOpts.Docker.User = "$BIG" }, "user and platform is over the limit of 1 KiB"},
		"a service's name":    {service(gitlab.Image{Name: "$BIG"}), "image name is over the limit of 1 KiB"},
		"a service's aliases": {service(gitlab.Image{Name: "db", Alias: "$BIG"}), "aliases is over the limit of 1 KiB"},
		"a service's command": {service(gitlab.Image{Name: "db", Command: make([]string, 40_000)}), "containers is over the limit of 8 MiB"},
		"a secret's path":     {func(p *payload) { p.Secrets = map[string]gitlab.Secret{"S": vaultSecret("$BIG")} }, "field is over the limit of 4 KiB"},
		"the services' copies of the variables": {func(p *payload) {
			p.Services = slices.Repeat([]gitlab.Image{{Name: "db"}}, 50)
			for _, key := range []string{"A", "B", "C"} {
				p.Variables = append(p.Variables, gitlab.Variable{Key: key, Value: "$BIG", Public: true})
			}
		}, "containers is over the limit of 8 MiB"},

		"steps":      {func(p *payload) { p.Steps = slices.Repeat(p.Steps, 21) }, "21 steps, and the limit is 20"},
		"services":   {func(p *payload) { p.Services = make([]gitlab.Image, 51) }, "51 services, and the limit is 50"},
		"artifacts":  {func(p *payload) { p.Artifacts = make([]gitlab.Artifact, 201) }, "201 artifacts and reports, and the limit is 200"},
		"cache keys": {func(p *payload) { p.Cache = []gitlab.Cache{{FallbackKeys: make([]string, 100)}} }, "101 cache keys and fallback keys, and the limit is 100"},
		"secrets": {func(p *payload) {
			p.Secrets = map[string]gitlab.Secret{}
			for i := range 1001 {
				p.Secrets["S"+strconv.Itoa(i)] = gitlab.Secret{}
			}
		}, "1001 secrets, and the limit is 1000"},

		"a long text in the message": {func(p *payload) { p.Cache = []gitlab.Cache{{Policy: "$BIG", Paths: paths}} }, `cache:policy is "[65536 bytes]"`},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := planned(c.edit)
			if err == nil || job.AsFailure(err).Reason != gitlab.ConfigurationError || !strings.Contains(job.AsFailure(err).Message, c.want) {
				t.Errorf("got %.200v, want %q", err, c.want)
			}
		})
	}
}

func TestAJobFarLargerThanUsualIsWithinTheLimits(t *testing.T) {
	plan, err := planned(func(payload *gitlab.Payload) {
		for i := range 2000 {
			value := fmt.Sprintf("$CI_PROJECT_DIR/%0200d", i)
			payload.Variables = append(payload.Variables, gitlab.Variable{Key: "V" + strconv.Itoa(i), Value: value, Public: i%2 == 0, Masked: i%2 == 1})
		}
		payload.Variables = append(payload.Variables, gitlab.Variable{Key: "BUNDLE", Value: strings.Repeat("x", 6<<20), File: true})
		payload.Services = slices.Repeat([]gitlab.Image{{Name: "db"}}, 12)
		payload.Cache = slices.Repeat([]gitlab.Cache{{Key: "$V0", Paths: []string{"out"}, FallbackKeys: slices.Repeat([]string{"$V2"}, 5)}}, 4)
	})
	if err != nil {
		t.Fatal(err)
	}
	if len(plan.Warnings) > 0 || len(plan.Services) != 12 || len(plan.Caches) != 4 {
		t.Errorf("got %d services, %d caches and the warnings %q", len(plan.Services), len(plan.Caches), plan.Warnings)
	}
}

func TestACacheKeyThatNoBucketTakesIsSkipped(t *testing.T) {
	plan, err := planned(func(payload *gitlab.Payload) {
		payload.Cache = []gitlab.Cache{{Key: "$BIG", Paths: []string{"a"}}, {Key: "short", FallbackKeys: []string{"$BIG"}, Paths: []string{"b"}}}
	})
	if err != nil {
		t.Fatal(err)
	}
	if len(plan.Caches) != 1 || len(plan.Caches[0].Restore) != 1 || plan.Caches[0].Restore[0].Key != "short" {
		t.Errorf("got the caches %.300s", fmt.Sprint(plan.Caches))
	}
	if want := []string{"A cache key of 65536 bytes is skipped: the limit is 1 KiB"}; !slices.Equal(plan.Warnings, want) {
		t.Errorf("got the warnings %q", plan.Warnings)
	}
}

func TestMarkupKeepsItsSizeInAPlan(t *testing.T) {
	encoded, err := (&job.Plan{AfterScript: []string{"a && b <c >d"}}).Encode()
	if err != nil {
		t.Fatal(err)
	}
	decompressor, err := gzip.NewReader(bytes.NewReader(encoded))
	if err != nil {
		t.Fatal(err)
	}
	if text, err := io.ReadAll(decompressor); err != nil || !bytes.Contains(text, []byte("a && b <c >d")) {
		t.Errorf("got %s, %v", text, err)
	}
}
