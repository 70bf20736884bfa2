package job

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/version"
)

func TestAPlanFromAnotherBuildIsRefusedWithAdvice(t *testing.T) {
	for _, text := range []string{
		`{"release": "0.0.0-other", "plan": {}}`,
		`{"release": "` + version.Release + `", "plan": {"NewField": 1}}`,
	} {
		var encoded bytes.Buffer
		compressor := gzip.NewWriter(&encoded)
		fmt.Fprint(compressor, text)
		if err := compressor.Close(); err != nil {
			t.Fatal(err)
		}
		if _, err := DecodePlan(&encoded); err == nil || !strings.Contains(err.Error(), "set agent_image") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestAPlanIsDecodedAsItWasEncoded(t *testing.T) {
	plan := &Plan{
		Record:     Record{Version: RecordVersion, ID: 7, Token: "job-token"},
		ProjectDir: "/builds/web/shop",
		Variables:  []Variable{{Key: "PAGE", Value: "<b>\u2028</b>", File: true}},
	}
	encoded, err := plan.Encode()
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := DecodePlan(bytes.NewReader(encoded))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(plan, decoded); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
