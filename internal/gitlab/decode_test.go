package gitlab_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/berth-ci/berth/internal/gitlab"
)

func TestAPayloadThatWouldGrowPastTheLimitsIsNotDecoded(t *testing.T) {
	for name, c := range map[string]struct{ members, want string }{
		"many empty elements":        {`"services":[` + strings.Repeat("{},", 50_000) + `{}]`, "limit of 100000 JSON values"},
		"bytes that are not UTF-8":   {`"run":"` + strings.Repeat("\xff", 3<<20) + `"`, "limit of 8 MiB"},
		"characters that get longer": {`"run":"` + strings.Repeat("\u2028", 2<<20) + `"`, "limit of 8 MiB"},
		"a long name":                {`"job_info":{"name":"` + strings.Repeat("x", 32<<10) + `"}`, "limit of 32 KiB"},
		"long token prefixes":        {`"features":{"token_mask_prefixes":["` + strings.Repeat("x", 32<<10) + `"]}`, "limit of 32 KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := stub(t, answer(http.StatusCreated, nil, `{"id":5,"token":"t",`+c.members+`}`)).RequestJob(identity, "")
			check(t, err)
			wantError(t, got.Unreadable, c.want)
			equal(t, got.Job, &gitlab.Payload{ID: 5, Token: "t"})
		})
	}
}

func TestPunctuationInATextCountsAsNoValue(t *testing.T) {
	got, err := stub(t, answer(http.StatusCreated, nil, `{"id":5,"token":"t","run":"`+strings.Repeat(`\\\",[{`, 200_000)+`"}`)).RequestJob(identity, "")
	check(t, err)
	check(t, got.Unreadable)
	equal(t, got.Job.Run == strings.Repeat(`\",[{`, 200_000), true)
}
