package sizing

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-ci/berth/internal/gitlab"
	"github.com/berth-ci/berth/internal/job"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func TestChoose(t *testing.T) {
	bounds := Bounds{corev1.ResourceMemory: {Min: resource.MustParse("64Mi"), Max: resource.MustParse("4Gi")}}
	unsized := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("2Gi")}
	successes := func(peaks ...int32) (runs []Run) {
		for _, peak := range peaks {
			runs = append(runs, Run{MemoryMiB: peak})
		}
		return runs
	}
	for name, test := range map[string]struct {
		runs []Run
		want string
	}{
		"the highest peak counts":            {successes(300, 500, 400), "640Mi of memory: the last 3 runs of this job peaked at 500Mi, and this is at least a quarter more"},
		"a tiny job gets the lower bound":    {successes(1, 1, 1), "64Mi of memory: the last 3 runs of this job peaked at 1Mi, and this is the lower bound"},
		"a forged peak gets the upper bound": {successes(1, 1, math.MaxInt32), "4Gi of memory: the last 3 runs of this job peaked at 2147483647Mi, and this is the upper bound"},
		"failures do not lower it": {
			append(successes(1, 1), Run{MemoryMiB: 1, End: Failed}), "2Gi of memory: it is sized after 3 successful runs of this job, and there have been 2",
		},
		"failures do raise it": {
			append(successes(1, 1, 1), Run{MemoryMiB: 800, End: Failed}), "1Gi of memory: the last 4 runs of this job peaked at 800Mi, and this is at least a quarter more",
		},
		"runs that were not measured do not count": {successes(0, 0, 5), "2Gi of memory: it is sized after 3 successful runs of this job, and there have been 1"},
		"a kill counts though later runs passed": {
			append([]Run{{JobID: 7, End: OutOfMemory}}, successes(1, 1, 1)...), "4Gi of memory: that is the upper bound, since job 7 ran out of memory",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff([]string{"Requesting " + test.want}, Choose(test.runs, bounds, unsized).Reasons); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestRoundingAddsLessThanAQuarter(t *testing.T) {
	for units := int64(1); units < 5000; units++ {
		if got := roundUp(units); got < units || 4*got >= 5*units+4 {
			t.Fatalf("%d is rounded to %d", units, got)
		}
	}
}

func TestNewRun(t *testing.T) {
	evicted := job.Failf(gitlab.SystemFailure, "evicted").WithCause(job.CauseEvicted)
	for name, test := range map[string]struct {
		peaks   job.Peaks
		failure *job.Failure
		want    Run
		counts  bool
	}{
		"bytes are rounded up":            {job.Peaks{MemoryBytes: 1<<20 + 1, MilliCPU: 5}, nil, Run{MemoryMiB: 2, MilliCPU: 5}, true},
		"forged figures do not overflow":  {job.Peaks{MemoryBytes: math.MaxInt64, MilliCPU: -1}, nil, Run{MemoryMiB: math.MaxInt32}, true},
		"a kill counts if the job passes": {job.Peaks{OutOfMemory: true}, nil, Run{End: OutOfMemory}, true},
		"an eviction needs no figures":    {job.Peaks{}, evicted, Run{End: Evicted}, true},
		"a failed checkout says nothing":  {job.Peaks{}, job.Failf(gitlab.ScriptFailure, "no"), Run{End: Failed}, false},
	} {
		if got, counts := NewRun(0, test.peaks, test.failure, time.Unix(0, 0)); got != test.want || counts != test.counts {
			t.Errorf("%s: got %+v, %t", name, got, counts)
		}
	}
}

func TestAKeyKeepsProjectsNamesAndProtectedRefsApart(t *testing.T) {
	keyOf := func(project int64, name string, protected bool) Key {
		return KeyOf(&job.Plan{Record: job.Record{Name: name, ConcurrentIDs: job.ConcurrentIDs{ProjectID: project}}, Protected: protected})
	}
	seen := map[Key]bool{}
	for _, key := range []Key{keyOf(1, "test", false), keyOf(2, "test", false), keyOf(1, "lint", false), keyOf(1, "test", true)} {
		if parsed, ok := ParseKey(key.String()); !ok || parsed != key || seen[key] {
			t.Errorf("%v is read as %v, or is not new", key, parsed)
		}
		seen[key] = true
	}
}

func keyFor(project int64, number int) Key {
	return Key{Project: project, Job: fmt.Sprintf("%012x", number)}
}

func TestALongRunThatEndsLastIsKept(t *testing.T) {
	var history History
	key := keyFor(1, 1)
	for id := range int64(2 * maxRuns) {
		history.Add(key, Run{JobID: 100 + id, EndedAt: id})
	}
	killed := Run{JobID: 1, EndedAt: 50, End: OutOfMemory}
	history.Add(key, killed)
	if runs := history.Runs(key); len(runs) != maxRuns || !slices.Contains(runs, killed) {
		t.Errorf("the runs are %v", runs)
	}
}

func TestManagersAgreeInWhateverOrderTheySeeRuns(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var a, b History
	for id := range int64(500) {
		key := keyFor(random.Int64N(3), random.IntN(5))
		run := Run{JobID: id, EndedAt: now.Unix() + random.Int64N(100), MemoryMiB: random.Int32N(1000)}
		for _, history := range [][]*History{{&a}, {&b}, {&a, &b}}[random.IntN(3)] {
			history.Add(key, run)
		}
	}
	if a.Equal(&b) {
		t.Fatal("the histories are equal before they are merged")
	}
	a.Merge(&b, now)
	b.Merge(&a, now)
	if !a.Equal(&b) {
		t.Error("the histories differ")
	}
	if a.Merge(&b, now.Add(maxAge+time.Hour)); a.jobCount != 0 {
		t.Errorf("%d jobs are remembered that have not run for long", a.jobCount)
	}
}

func TestAFullHistoryFitsASecretAndKeepsSmallProjects(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	var history History
	modest := keyFor(0, 0)
	history.Add(modest, Run{JobID: 1, EndedAt: now.Unix() - 1})
	for project := range int64(maxJobs/maxJobsPerProject + 1) {
		for range maxJobsPerProject + 10 {
			key := keyFor(project+1, random.IntN(1<<48))
			var runs []Run
			for range maxRuns {
				runs = append(runs, Run{JobID: random.Int64N(1 << 36), EndedAt: now.Unix() + random.Int64N(1<<21), MemoryMiB: random.Int32(), MilliCPU: random.Int32()})
			}
			history.merge(key, runs)
			history.trim(key.Project)
		}
	}
	if history.jobCount != maxJobs || len(history.Runs(modest)) != 1 {
		t.Errorf("there are %d jobs, and the modest project has the runs %v", history.jobCount, history.Runs(modest))
	}

	var encoded, compressed bytes.Buffer
	if err := history.Encode(&encoded); err != nil {
		t.Fatal(err)
	}
	compressor := gzip.NewWriter(&compressed)
	_, _ = compressor.Write(encoded.Bytes())
	_ = compressor.Close()
	if t.Logf("it takes %d KiB", compressed.Len()>>10); compressed.Len() > corev1.MaxSecretSize {
		t.Error("that does not fit a Secret")
	}
	if decoded, err := Decode(&encoded); err != nil || !decoded.Equal(&history) {
		t.Errorf("it is not read back as it was: %v", err)
	}
}
