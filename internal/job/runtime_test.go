package job

import "testing"

func TestEachRuntimesWordsForAMissingProgram(t *testing.T) {
	for message, want := range map[string]string{
		`runc create failed: unable to start container process: exec: "sh": executable file not found in $PATH: unknown`:      "sh",
		`level=error msg="runc create failed: unable to start container process: exec: \"sh\": executable file not found"`:    "sh",
		"crun: executable file `sh` not found in $PATH: No such file or directory: OCI runtime attempted to invoke a command": "sh",
		"container create failed: executable file `/bin/bash` not found: No such file or directory":                           "/bin/bash",
		`exec: "bash": executable file not found in $PATH`:                                                                    "bash",
		`exec: "sh": permission denied`: "",
	} {
		if got := MissingProgram(message); got != want {
			t.Errorf("%s: got %q, want %q", message, got, want)
		}
	}
}
