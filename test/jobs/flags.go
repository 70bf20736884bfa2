package jobs

import (
	"testing"

	"github.com/berth-ci/berth/internal/gitlab/gitlabsim"
	"github.com/berth-ci/berth/test/rig"
)

var flagCases = []jobCase{
	{"a job has a variable for each feature flag", everywhere, flagVariables},
}

func flagVariables(_ *testing.T, r *rig.Rig) {
	r.Enqueue(gitlabsim.Spec{
		Variables: append(noCheckout(), vars("FF_HASH_CACHE_KEYS", "1", "FF_TIMESTAMPS", "perhaps", "FF_OWN", "1", "COPY", "$FF_HASH_CACHE_KEYS")...),
		Script:    []string{`set -u; echo "$FF_USE_FASTZIP $FF_SCRIPT_SECTIONS $FF_HASH_CACHE_KEYS $COPY $FF_TIMESTAMPS $FF_OWN"`},
	}).Expect(rig.Want{Lines: []string{"true false true true true 1"}, Once: []string{`Ignoring FF_TIMESTAMPS="perhaps": expected true or false`}})
}
