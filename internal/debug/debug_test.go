package debug

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/berth-ci/berth/internal/config"
)

// fakePlace has those jobs, whatever their id.
type fakePlace []Job

func (p fakePlace) find(context.Context, int64) ([]Job, error) {
	if len(p) == 0 {
		return nil, errors.New("it is not here")
	}
	return p, nil
}

func TestFindTakesTheOneJobThatCanBeEntered(t *testing.T) {
	a, b := Job{Name: "a", Where: "in a"}, Job{Name: "b", Where: "in b"}
	ended := Job{Name: "c", Where: "in c", unavailable: errEnded}
	for _, test := range []struct {
		places     []Place
		name, want string
	}{
		{places: []Place{fakePlace{}, fakePlace{a}, fakePlace{b}}, want: "a"},
		{places: []Place{fakePlace{ended, a}}, want: "a"},
		{places: []Place{fakePlace{ended}, fakePlace{b}}, want: "b"},
		{places: []Place{fakePlace{a, b}}, want: "several jobs have that id; choose one with --name a or --name b"},
		{places: []Place{fakePlace{a, b}}, name: "b", want: "b"},
		{places: []Place{fakePlace{a}}, name: "b", want: `no shell can be opened in job 7: it is in a, which is not named "b"`},
		{places: []Place{fakePlace{}, fakePlace{ended}}, want: "no shell can be opened in job 7: it is not here; it is in c, but it has ended"},
	} {
		found, err := Find(t.Context(), test.places, 7, test.name)
		if got := cmp.Or(found.Name, fmt.Sprint(err)); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}

func TestFlagsAndAConfigChooseWhereToLook(t *testing.T) {
	fleet := &config.Config{Runners: []config.Runner{
		{Executor: "kubernetes", Kubernetes: config.Kubernetes{Context: "east", Namespace: "ci"}},
		{Executor: "shell"},
		{Executor: "shell"},
		{Executor: "custom"},
		{Executor: "docker", Docker: config.Docker{Host: "unix:///own.sock"}},
	}}
	for _, test := range []struct {
		search Search
		want   []string
	}{
		{Search{}, []string{"host", "docker ", "cluster /"}},
		{Search{Executor: "docker"}, []string{"docker "}},
		{Search{Namespace: "jobs"}, []string{"cluster /jobs"}},
		{Search{Config: fleet}, []string{"cluster east/ci", "host", "docker unix:///own.sock"}},
		{Search{Config: fleet, Context: "mine"}, []string{"cluster mine/ci"}},
	} {
		var got []string
		for _, place := range test.search.Places(nil) {
			switch place := place.(type) {
			case Host:
				got = append(got, "host")
			case Docker:
				got = append(got, "docker "+place.Settings.Host)
			case Cluster:
				got = append(got, "cluster "+place.Settings.Context+"/"+place.Settings.Namespace)
			}
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%+v: got %q, want %q", test.search, got, test.want)
		}
	}
}
