package planner

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

func inputFor(runner config.Runner, edit func(*gitlab.Payload)) Input {
	payload := &gitlab.Payload{
		ID: 1, Token: "job-token", Steps: []gitlab.Step{{Name: "script", Script: []string{"true"}}}, JobInfo: gitlab.JobInfo{ProjectID: 7},
		GitInfo: gitlab.GitInfo{RepoURL: "https://gitlab.example.com/group/app.git", SHA: "0123456789"},
	}
	edit(payload)
	return Input{Payload: payload, Record: job.NewRecord(payload, "", time.Now()), Runner: &runner, ExecutorInfo: ExecutorInfo{BuildsDir: "/builds", CacheDir: "/cache"}}
}

func resolved(variables ...gitlab.Variable) map[string]string {
	list, _ := newScope("/tmp", variables).resolve()
	values := map[string]string{}
	for _, variable := range list {
		values[variable.Key] = variable.Value
	}
	return values
}

// The text is built from pieces whose meanings are known, so the expected value takes no parser.
func TestExpansionIsOnePassInWhichTheLastDuplicateWins(t *testing.T) {
	names := []string{"A", "B", "A_1", "UNSET"}
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		type piece struct{ written, literal, reference string }
		var variables []gitlab.Variable
		last, pieces := map[string]gitlab.Variable{}, map[string][]piece{}
		for range 1 + random.IntN(6) {
			variable := gitlab.Variable{Key: names[random.IntN(3)], Raw: random.IntN(4) == 0, File: random.IntN(4) == 0}
			pieces[variable.Key] = nil
			for range random.IntN(6) {
				name, text := names[random.IntN(4)], []string{"x", "é", "'", "\n", "{", "}", `\`, "`id`"}[random.IntN(8)]
				next := []piece{{text, text, ""}, {"$$", "$", ""}, {"${" + name + "}", "", name}, {"$" + name + "/", "/", name}, {"$1", "", ""}}[random.IntN(5)]
				variable.Value, pieces[variable.Key] = variable.Value+next.written, append(pieces[variable.Key], next)
			}
			variables, last[variable.Key] = append(variables, variable), variable
		}
		got := resolved(variables...)
		for key, variable := range last {
			var want strings.Builder
			for _, piece := range pieces[key] {
				switch target := last[piece.reference]; {
				case variable.Raw:
					want.WriteString(piece.written)
				case target.File:
					want.WriteString("/tmp/" + piece.reference + piece.literal)
				default:
					want.WriteString(target.Value + piece.literal)
				}
			}
			if got[key] != want.String() || len(got) != len(last) {
				t.Fatalf("seed %d: %s is %q, want %q, among %+v", seed, key, got[key], want.String(), variables)
			}
		}
	}
}

func FuzzExpansion(f *testing.F) {
	for _, text := range []string{"", "$A", "${A", "${}", "$$$", "a$", "${A:-b}", "\xff$\xff"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := resolved(
			gitlab.Variable{Key: "A", Value: text}, gitlab.Variable{Key: "RAW", Value: text, Raw: true},
			gitlab.Variable{Key: "ESCAPED", Value: strings.ReplaceAll(text, "$", "$$")}, gitlab.Variable{Key: "REFERENCE", Value: "${A}"})
		for _, key := range []string{"RAW", "ESCAPED", "REFERENCE"} {
			if got[key] != text {
				t.Errorf("%s is %q, want %q", key, got[key], text)
			}
		}
	})
}

func TestAWindowsShellFailsTheJob(t *testing.T) {
	if _, err := Build(inputFor(config.Runner{Shell: "powershell"}, func(*gitlab.Payload) {})); !strings.Contains(fmt.Sprint(err), "the shell powershell") {
		t.Errorf("got %v", err)
	}
}
