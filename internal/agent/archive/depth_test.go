package archive

import (
	"bytes"
	"fmt"
	"os"
	"syscall"
	"testing"
)

// deepTree has a file beside each of its nested folders, so that a sorted walk goes all the way down and up again.
func deepTree(t testing.TB, depth int) *os.Root {
	t.Helper()
	root := project(t)
	dir, err := root.OpenRoot(".")
	must(t, err)
	for range depth {
		must(t, dir.WriteFile("f", nil, 0o644))
		must(t, dir.Mkdir("d", 0o755))
		child, err := dir.OpenRoot("d")
		must(t, err)
		must(t, dir.Close())
		dir = child
	}
	must(t, dir.Close())
	return root
}

// stepsOver returns each step of a cache's round trip, to be taken in order.
func stepsOver(t testing.TB, source *os.Root) (names []string, steps []func()) {
	var (
		files   Files
		archive bytes.Buffer
		index   Index
		target  = project(t)
		err     error
	)
	return []string{"select", "pack", "unpack", "restore", "diff", "prune"}, []func(){
		func() {
			files, err = Select(t.Context(), source, paths("**/f", "d"))
			must(t, err)
		},
		func() {
			archive.Reset()
			must(t, Pack(t.Context(), &archive, source, files.Names, TarZstd, Default))
		},
		func() {
			must(t, unpack(t, target, archive.Bytes()))
		},
		func() {
			target = project(t)
			index, err = restore(t, target, archive.Bytes())
			must(t, err)
		},
		func() {
			if diff := diffOf(t, index, target, files.Names...); !diff.IsEmpty() {
				t.Errorf("%d files differ", len(diff.Changed))
			}
		},
		func() {
			if intact, err := Prune(t.Context(), target, index); err != nil || len(intact) != len(index) {
				t.Errorf("%d of %d files are left: %v", len(intact), len(index), err)
			}
		},
	}
}

// Each system call on a name allocates, so allocations count the work however busy the machine is.
func TestWorkGrowsInStepWithDepth(t *testing.T) {
	skipIfShort(t, "needs a tree that is 400 folders deep")
	names, shallow := stepsOver(t, deepTree(t, 100))
	_, deep := stepsOver(t, deepTree(t, 400))
	for i, name := range names {
		if growth := testing.AllocsPerRun(1, deep[i]) / testing.AllocsPerRun(1, shallow[i]); growth > 8 {
			t.Errorf("%s: four times the depth takes %.0f times the work", name, growth)
		}
	}
}

func TestADeepTreeTakesFewDescriptors(t *testing.T) {
	skipIfShort(t, "needs a tree that is 600 folders deep")
	_, steps := stepsOver(t, deepTree(t, 600))
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 200, Max: limit.Max}))
	defer func() { must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()
	for _, step := range steps {
		step()
	}
}

func BenchmarkDeepTree(b *testing.B) {
	for _, depth := range []int{750, 1500, 3000} {
		names, steps := stepsOver(b, deepTree(b, depth))
		for i, name := range names {
			b.Run(fmt.Sprint(name, " ", depth), func(b *testing.B) {
				for b.Loop() {
					steps[i]()
				}
			})
		}
	}
}
