// Package textfile reads text as editors and shells save it: UTF-8, or UTF-16 with a byte order mark.
// It also saves the files that Berth's commands edit.
package textfile

import (
	"bytes"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8 without a byte order mark. Data that has no mark is returned unchanged.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // malformed UTF-16 becomes U+FFFD, not an error
	return text
}

// EncodeLike undoes Decode for an edited copy of original, so that an edit does not change a file's encoding.
func EncodeLike(original, text []byte) []byte {
	for _, marked := range []encoding.Encoding{
		unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		// These encoders accept any input, and for none they write only the mark.
		if mark, _ := marked.NewEncoder().Bytes(nil); bytes.HasPrefix(original, mark) {
			encoded, _ := marked.NewEncoder().Bytes(text)
			return encoded
		}
	}
	return text
}
