package joblog

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestAScriptAddsMasksHoweverItsOutputIsCut(t *testing.T) {
	for name, c := range map[string]struct{ printed, want string }{
		"a value is hidden from then on": {"::add-mask::hunter2\nis hunter2, not hunter3\n", "::add-mask::[MASKED]\nis [MASKED], not hunter3\n"},
		"after other text":               {"+ echo ::add-mask::two words\ntwo words, two\n", "+ echo ::add-mask::[MASKED]\n[MASKED], two\n"},
		"with spaces and CRLF":           {"::add-mask:: été \r\n(été)\n", "::add-mask::[MASKED]\r\n([MASKED])\n"},
		"in colour":                      {"\x1b[1m::add-mask::hunter2\x1b[0m\nhunter2\n", "::add-mask::[MASKED]\n[MASKED]\n"},
		"an empty value hides nothing":   {"::add-mask::\n::add-mask:: \na b\n", "::add-mask::\n::add-mask::[MASKED]\na b\n"},
		"almost the command":             {"::add-mask:hunter2\nhunter2\n", "::add-mask:hunter2\nhunter2\n"},
		"values that overlap":            {"::add-mask::abcd\n::add-mask::cdef\nabcdef\n", "::add-mask::[MASKED]\n::add-mask::[MASKED]\n[MASKED]\n"},
		"a part of a variable's value":   {"::add-mask::first line\nsecond line\n", "::add-mask::[MASKED]\n"},
		"a command as the log echoes it": {HideMaskValues("$ echo ::add-mask::$KEY\n") + "$KEY\n", "$ echo ::add-mask::[MASKED]\n$KEY\n"},
	} {
		t.Run(name, func(t *testing.T) {
			for size := 1; size <= len(c.printed); size++ {
				log, got := newLog(Options{AddsMasks: true, Secrets: []string{"first line\nsecond line"}})
				for part := range slices.Chunk([]byte(c.printed), size) {
					_, _ = log.Stream(Commands, Stdout).Write(part)
				}
				log.Finish()
				if got.visible() != c.want {
					t.Fatalf("in writes of %d bytes: got %q, want %q", size, got.visible(), c.want)
				}
			}
		})
	}
}

func TestAnAddedMaskHoldsForTheWholeLog(t *testing.T) {
	log, got := newLog(Options{AddsMasks: true})
	stdout, service := log.Stream(Commands, Stdout), log.Stream(Services, Stdout)
	_, _ = io.WriteString(stdout, "::add-mask::first\n")
	_, _ = io.WriteString(service, "fir")
	_, _ = io.WriteString(stdout, "::add-mask::second") // as a script's last output
	stdout.Flush()
	_, _ = io.WriteString(service, "st second ::add-mask::third\n")
	_, _ = io.WriteString(stdout, "second third\n")
	log.Printf("first")
	const want = "::add-mask::[MASKED]\n::add-mask::[MASKED]\n[MASKED] [MASKED] ::add-mask::third\n[MASKED] third\n[MASKED]\n"
	if got.visible() != want {
		t.Errorf("got %q, want %q", got.visible(), want)
	}
}

func TestAddMaskIsOnlyTextUnlessItIsTurnedOn(t *testing.T) {
	const printed = "::add-mask::hunter2\nhunter2\n"
	log, got := newLog(Options{})
	_, _ = io.WriteString(log.Stream(Commands, Stdout), printed)
	if got.visible() != printed {
		t.Errorf("got %q", got.visible())
	}
}

func TestNoAddedValueReachesTheLog(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		log, got := newLog(Options{AddsMasks: true, Timestamps: true})
		var values []string
		var printed strings.Builder
		for range 20 {
			value := fmt.Sprintf("<%b>", random.IntN(1<<8)) // so that many begin alike
			values = append(values, value)
			fmt.Fprintf(&printed, "%s%s\n<1%s.", addMask, value, values[random.IntN(len(values))])
		}
		for rest := printed.String(); rest != ""; {
			size := min(1+random.IntN(30), len(rest))
			_, _ = io.WriteString(log.Stream(Commands, Stdout), rest[:size])
			rest = rest[size:]
		}
		log.Finish()
		if want := strings.Repeat("::add-mask::[MASKED]\n<1[MASKED].", 20) + "\n"; got.visible() != want {
			t.Fatalf("seed %d: got %q from %q", seed, got.visible(), &printed)
		}
	}
}

func TestOutputEndsWhenAMaskDoesNotFit(t *testing.T) {
	var most strings.Builder
	for i := range maxAddedMasks {
		fmt.Fprintf(&most, "%[1]svalue-%[2]d\n%[1]svalue-%[2]d\n", addMask, i)
	}
	for name, fits := range map[string]string{"number": most.String(), "size": addMask + strings.Repeat("x", maxAddedSize) + "\n"} {
		log, got := newLog(Options{AddsMasks: true})
		stdout := log.Stream(Commands, Stdout)
		for _, text := range []string{fits, "still shown\n", addMask + "hunter2\nhunter2\n", "hunter2"} {
			_, _ = io.WriteString(stdout, text)
		}
		_, _ = io.WriteString(log.Stream(Commands, Stderr), "hunter2\n")
		log.Finish()
		_, rest, _ := strings.Cut(got.visible(), "still shown\n")
		if !strings.HasPrefix(rest, "ERROR: The job has added more than") || strings.Count(rest, "\n") != 1 {
			t.Errorf("past the %s, the log goes on with %q", name, rest)
		}
	}
}
