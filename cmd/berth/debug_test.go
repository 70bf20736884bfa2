package main

import (
	"io"
	"strings"
	"testing"
)

func TestDebugNamesWhatIsWrongWithItsArguments(t *testing.T) {
	for args, want := range map[string]string{
		"":                          "takes one job's id",
		"12 ls":                     "any command after --",
		"-- 12":                     "takes one job's id",
		"build":                     "JOB must be the job's id",
		"0":                         "JOB must be the job's id",
		"12 --executor custom":      "--executor must be one of shell, docker, kubernetes",
		"12 --config /no/such/file": "/no/such/file",
	} {
		root := newRootCommand(&globals{})
		root.SetErr(io.Discard)
		root.SetArgs(strings.Fields("debug --executor shell " + args))
		if err := root.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("berth debug %s: got %v, want %q", args, err, want)
		}
	}
}
