package operator

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestOpenShiftIsKnownByItsSecurityContextConstraints(t *testing.T) {
	version := schema.GroupVersion{Group: "security.openshift.io", Version: "v1"}
	kinds := meta.NewDefaultRESTMapper([]schema.GroupVersion{version})
	if found, err := isOpenShift(kinds); found || err != nil {
		t.Errorf("without them: %t, %v", found, err)
	}
	kinds.Add(version.WithKind("SecurityContextConstraints"), meta.RESTScopeRoot)
	if found, err := isOpenShift(kinds); !found || err != nil {
		t.Errorf("with them: %t, %v", found, err)
	}
}
