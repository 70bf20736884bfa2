package jobpod

import (
	"fmt"
	"strings"
	"testing"
)

func TestOverridesAreLimited(t *testing.T) {
	const entry = kubernetes + "pod_annotations_overwrite_allowed = '.*'"
	var many []string
	for i := range 501 {
		many = append(many, fmt.Sprintf("KUBERNETES_POD_ANNOTATIONS_%d=a%[1]d=b", i))
	}
	mustBuild(t, entry, jobWith(many[:500]...))
	mustFail(t, entry, jobWith(many...), "501 KUBERNETES_* variables")
	mustFail(t, entry, jobWith("BIG="+strings.Repeat("x", 64<<10), "KUBERNETES_POD_ANNOTATIONS_1=a=$BIG$BIG$BIG$BIG"), "the limit is 500 of 256 KiB")
}

func TestAVariableThatFitsNoEnvironmentIsLeftOutOfAnnotations(t *testing.T) {
	_, objects := mustBuild(t, "", jobWith("CI_JOB_NAME="+strings.Repeat("x", 128<<10)))
	equal(t, len(objects.Pod.Annotations["job.runner.gitlab.com/name"]), 0)
}
