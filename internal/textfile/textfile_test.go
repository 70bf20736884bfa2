package textfile

import "testing"

func TestTextIsDecodedByItsMarkAndEncodedTheSameWay(t *testing.T) {
	for _, c := range []struct{ name, saved, text string }{
		{"empty", "", ""},
		{"only a mark", "\xef\xbb\xbf", ""},
		{"UTF-8", "é\r\n", "é\r\n"},
		{"UTF-8 with a mark", "\xef\xbb\xbfé", "é"},
		{"little-endian UTF-16", "\xff\xfe\xe9\x00\x3d\xd8\x00\xde", "é😀"},
		{"big-endian UTF-16", "\xfe\xff\x00\xe9", "é"},
		{"UTF-16 without a mark is not guessed at", "a\x00b\x00", "a\x00b\x00"},
		{"bytes that are not text", "\x28\xb5\x2f\xfd", "\x28\xb5\x2f\xfd"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := Decode([]byte(c.saved)); string(got) != c.text {
				t.Errorf("decoded as %q, want %q", got, c.text)
			}
			if got := EncodeLike([]byte(c.saved), []byte(c.text)); string(got) != c.saved {
				t.Errorf("encoded as %q, want %q", got, c.saved)
			}
		})
	}
}

func TestTruncatedUTF16KeepsWhatCanBeRead(t *testing.T) {
	if got := string(Decode([]byte("\xff\xfea\x00b"))); got != "a\ufffd" {
		t.Errorf("got %q", got)
	}
}
