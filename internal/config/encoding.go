package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf16"
)

const byteOrderMark = "\ufeff"

// encoding is how a file was saved, so that an edit can save it the same way.
type encoding struct {
	marked bool
	// wide is the byte order of UTF-16, which PowerShell's ">" writes. It is nil for UTF-8.
	wide binary.ByteOrder
}

// decodeText returns data as UTF-8 with no byte order mark.
func decodeText(data []byte) ([]byte, encoding, error) {
	var found encoding
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) > 1 && data[0] != 0 && data[1] == 0:
		found.wide = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) > 1 && data[0] == 0 && data[1] != 0:
		found.wide = binary.BigEndian
	}
	if found.wide != nil {
		if len(data)%2 != 0 {
			return nil, found, errors.New("the file starts as UTF-16 but is not; save it as UTF-8")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = found.wide.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	data, found.marked = bytes.CutPrefix(data, []byte(byteOrderMark))
	return data, found, nil
}

// encode undoes decodeText.
func (e encoding) encode(text []byte) []byte {
	if e.marked {
		text = append([]byte(byteOrderMark), text...)
	}
	if e.wide == nil {
		return text
	}
	units := utf16.Encode(bytes.Runes(text))
	data := make([]byte, 2*len(units))
	for i, unit := range units {
		e.wide.PutUint16(data[2*i:], unit)
	}
	return data
}
