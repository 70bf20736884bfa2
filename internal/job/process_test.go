package job

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestAProcessGetsOnlyVariablesThatLinuxCanPass(t *testing.T) {
	longest := strings.Repeat("x", 128<<10-len("FITS=\x00"))
	sent := NewProcess([]string{"init"}, []Variable{
		{Key: "FITS", Value: longest}, {Key: "OVER", Value: longest + "x"}, {Key: "NUL", Value: "a\x00b"}, {Key: "FILE", Value: longest + longest, File: true},
	}, "/tmp")
	got, err := DecodeProcess(sent.Encode())
	if err != nil || !maps.Equal(got.Env, map[string]string{"FITS": longest, "FILE": "/tmp/FILE"}) {
		t.Errorf("got %v, %v", slices.Sorted(maps.Keys(got.Env)), err)
	}
}
