package joblog

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestMask(t *testing.T) {
	for _, c := range []struct {
		name, text, want  string
		secrets, prefixes []string
	}{
		{"a secret is hidden wherever it stands", "hunter2, xhunter2x", "[MASKED], x[MASKED]x", []string{"hunter2"}, nil},
		{"the start of a secret stays", "hunter", "hunter", []string{"hunter2"}, nil},
		{"empty secrets and prefixes are ignored", "abc", "abc", []string{""}, []string{""}},
		{"the longer of two secrets wins", "abcdef!", "[MASKED]!", []string{"abc", "abcdef"}, nil},
		{"a secret within a near miss is hidden", "abcde!", "a[MASKED]e!", []string{"bcd", "abcdef"}, nil},
		{"overlapping secrets become one mask", "<abcdefgh>", "<[MASKED]>", []string{"abcde", "defgh"}, nil},
		{"a secret may overlap itself", "ababab", "[MASKED]", []string{"abab"}, nil},
		{"neighbours get a mask each", "abcdabcd", "[MASKED][MASKED]", []string{"abcd"}, nil},
		{"a secret may span lines", "a\nkey\nbody\nz", "a\n[MASKED]\nz", []string{"key\nbody"}, nil},
		{"a secret may be multibyte", "é пароль☃ é", "é [MASKED] é", []string{"пароль☃"}, nil},
		{"a token keeps its prefix", "glpat-a.B_9=-, x", "glpat-[MASKED], x", nil, nil},
		{"a bare prefix stays", "glpat- glrt-", "glpat- glrt-", nil, nil},
		{"given prefixes add to the defaults", "my-1 glcbt-2", "my-[MASKED] glcbt-[MASKED]", nil, []string{"my-"}},
		{"a secret within a token does not end it", "glpat-aaSECRETbb", "glpat-[MASKED]", []string{"SECRET"}, nil},
		{"a secret over a prefix still hides the token", "x glpat-abc", "[MASKED]", []string{"x glpat-a"}, nil},
		{"URL parameters are hidden in any case", "?X-Amz-Signature=a/b&x=1&rss_token=é z", "?X-Amz-Signature=[MASKED]&x=1&rss_token=[MASKED] z", nil, nil},
		{"other parameters stay", "private_token=a ?my_private_token=b&rss_token=&c", "private_token=a ?my_private_token=b&rss_token=&c", nil, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := Mask(c.text, c.secrets, c.prefixes); got != c.want {
				t.Errorf("in one piece: got %q, want %q", got, c.want)
			}
			if got := maskInPieces(c.text, c.secrets, c.prefixes, func() int { return 1 }); got != c.want {
				t.Errorf("byte by byte: got %q, want %q", got, c.want)
			}
		})
	}
}

func maskInPieces(text string, secrets, prefixes []string, size func() int) string {
	m := newMasker(compile(secrets, prefixes))
	var out []byte
	for text != "" {
		n := min(size(), len(text))
		out, text = m.mask(out, []byte(text[:n])), text[n:]
	}
	return string(m.flush(out))
}

var (
	naiveToken = regexp.MustCompile(`^[A-Za-z0-9._=-]+`)
	naiveParam = regexp.MustCompile(`^[?&](?i:(?:private|authenticity|rss)_token|x-amz-(?:signature|credential|security-token))=([^?&\x00-\x20\x7f]+)`)
)

// naiveMask tries every rule at every position.
func naiveMask(text string, secrets, prefixes []string) string {
	ends := make([]int, len(text)+1) // of the longest match that starts at each position
	hide := func(start, end int) { ends[start] = max(ends[start], end) }
	prefixes = slices.Concat(prefixes, defaultTokenPrefixes)
	for i := range len(text) {
		for _, secret := range secrets {
			if strings.HasPrefix(text[i:], secret) {
				hide(i, i+len(secret))
			}
		}
		for _, prefix := range prefixes {
			if rest, ok := strings.CutPrefix(text[i:], prefix); ok && prefix != "" {
				hide(i+len(prefix), i+len(prefix)+len(naiveToken.FindString(rest)))
			}
		}
		if m := naiveParam.FindStringSubmatchIndex(text[i:]); m != nil && asciiText.MatchString(text[i:i+m[2]]) {
			hide(i+m[2], i+m[3])
		}
	}
	var out strings.Builder
	hiddenUntil := 0
	for i := range len(text) {
		switch {
		case i < hiddenUntil:
		case ends[i] > i:
			out.WriteString("[MASKED]")
		default:
			out.WriteByte(text[i])
		}
		hiddenUntil = max(hiddenUntil, ends[i])
	}
	return out.String()
}

// asciiText rules out the Unicode letters that regexp folds to "k" and "s".
var asciiText = regexp.MustCompile(`^[[:ascii:]]*$`)

// randomText draws on few pieces, so that matches and near misses are common.
func randomText(r *rand.Rand, most int) string {
	pieces := []string{"a", "a", "a", "b", "b", "ab", "é", "\n", " ", "=", "&", "glpat-", "?Rss_Token=", "&x-amz-security-token="}
	var text strings.Builder
	for range r.IntN(most + 1) {
		text.WriteString(pieces[r.IntN(len(pieces))])
	}
	return text.String()
}

func randomSecrets(r *rand.Rand, text string) []string {
	secrets := make([]string, r.IntN(6))
	for i := range secrets {
		start := r.IntN(len(text) + 1)
		secrets[i] = text[start:min(start+r.IntN(30), len(text))] + randomText(r, 2)
	}
	return secrets
}

func TestMaskAgreesWithNaiveReferenceAtAnyWriteBoundary(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4000) {
		r := rand.New(rand.NewPCG(seed, 1))
		text := randomText(r, 60)
		secrets, prefixes := randomSecrets(r, text), []string{randomText(r, 4)}
		most := 1 << r.IntN(8)
		got := maskInPieces(text, secrets, prefixes, func() int { return r.IntN(most + 1) })
		whole := Mask(text, secrets, prefixes)
		if want := naiveMask(text, secrets, prefixes); got != want || whole != want {
			t.Fatalf("seed %d: text %q, secrets %q, prefixes %q:\n got %q\n and %q\nwant %q", seed, text, secrets, prefixes, got, whole, want)
		}
	}
}

func TestMaskerHoldsBackOnlyWhatCouldBecomeASecret(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 2))
		text := randomText(r, 30)
		secrets := randomSecrets(r, text)
		unsure := 0
		for _, secret := range secrets {
			for n := range len(secret) {
				if strings.HasSuffix(text, secret[:n]) {
					unsure = max(unsure, n)
				}
			}
		}
		m := newMasker(compile(secrets, nil))
		m.mask(nil, []byte(text))
		if held := len(m.window) - m.done; held > unsure {
			t.Fatalf("seed %d: text %q, secrets %q: holds %d bytes, want at most %d", seed, text, secrets, held, unsure)
		}
	}
}

func FuzzMask(f *testing.F) {
	f.Add("xabcdefy", "abcd", "cdef", "x", uint8(1))
	f.Add("glpat-aa?rss_token=b\nb", "a?r", "b\nb", "", uint8(3))
	f.Fuzz(func(t *testing.T, text, first, second, prefix string, size uint8) {
		secrets, prefixes := []string{first, second}, []string{prefix}
		got := maskInPieces(text, secrets, prefixes, func() int { return int(size) + 1 })
		whole := Mask(text, secrets, prefixes)
		if want := naiveMask(text, secrets, prefixes); got != want || whole != want {
			t.Errorf("got %q and %q, want %q", got, whole, want)
		}
	})
}

type countingWriter struct{ total, largest int }

func (w *countingWriter) Write(p []byte) (int, error) {
	w.total, w.largest = w.total+len(p), max(w.largest, len(p))
	return len(p), nil
}

func BenchmarkStream(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 3))
	var text []byte
	for len(text) < 1<<20 {
		text = fmt.Appendf(text, "ok  \texample.com/project/internal/pkg%d\t%.3fs coverage=%d%% building object %016x\n",
			r.IntN(1000), r.Float64(), r.IntN(100), r.Uint64())
	}
	for _, count := range []int{0, 10, 1000} {
		b.Run(fmt.Sprint(count, " secrets"), func(b *testing.B) {
			secrets := make([]string, count)
			for i := range secrets {
				for range 32 {
					secrets[i] += string(rune('0' + r.IntN(75)))
				}
			}
			s := New(&countingWriter{}, Options{Secrets: secrets, Timestamps: true, Limit: 1 << 60}).Stream(Commands, Stdout)
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				_, _ = s.Write(text)
			}
		})
	}
}

func TestMessagesAreMaskedWithoutMemoryForEachByteOfTheSecrets(t *testing.T) {
	secrets := []string{strings.Repeat("x", 1<<20), "hunter2"}
	var text strings.Builder
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	New(&text, Options{Secrets: secrets}).Printf("password=hunter2")
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 1<<20 || !strings.Contains(text.String(), "password=[MASKED]") {
		t.Errorf("%q took %d bytes", text.String(), allocated)
	}
}
