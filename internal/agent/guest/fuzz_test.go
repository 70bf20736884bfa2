package guest

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-ci/berth/internal/job"
)

// FuzzOnlyRepliesAreTakenOut writes any output and then a result, in writes of any size.
func FuzzOnlyRepliesAreTakenOut(f *testing.F) {
	const marker Marker = "reply-r:"
	replyLine := regexp.MustCompile(string(marker) + ".*\n")
	f.Add("é reply-\nreply-r:dir /builds\r\nreply-reply-r:no-agent Linux x86_64\nreply-r:result e30=", "two\nlines", uint8(2))
	f.Fuzz(func(t *testing.T, output, message string, writeSize uint8) {
		if !utf8.ValidString(message) || len(output)+len(message) > maxReply/16 {
			t.Skip()
		}
		result := Result{Failure: &job.Failure{Message: message}, Caches: []string{message}}
		var whole, passed strings.Builder
		whole.WriteString(output + "\n")
		if err := marker.WriteResult(&whole, result); err != nil {
			t.Fatal(err)
		}
		replies := NewReplies(marker)
		filter := replies.Filter(&passed)
		for chunk := range slices.Chunk([]byte(whole.String()), int(writeSize)+1) {
			_, _ = filter.Write(chunk)
		}
		if diff := cmp.Diff(&result, replies.Finish().Result); diff != "" {
			t.Errorf("the result (-want +got):\n%s", diff)
		}
		if want := replyLine.ReplaceAllString(output+"\n", ""); passed.String() != want {
			t.Errorf("it passed %q, want %q", &passed, want)
		}
	})
}
