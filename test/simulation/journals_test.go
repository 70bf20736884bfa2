package simulation

import (
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

var secretDecoder = serializer.NewCodecFactory(runtime.NewScheme()).UniversalDeserializer()

// journalKey is one manager's view of a journal's Secret. The manager that takes it over writes to the same Secret.
type journalKey struct{ systemID, secret string }

// noteJournalWrite records, for each job in a journal's Secret, whether the manager knows that it is stored. It ignores other requests.
func (s *simulation) noteJournalWrite(m *simulatedManager, request *http.Request, hasSucceeded bool) {
	hasSecret := request.Method == http.MethodPost || request.Method == http.MethodPut
	if !hasSecret || !strings.Contains(request.URL.Path, "/secrets") {
		return
	}
	body, _ := request.GetBody() // it is in memory
	data, _ := io.ReadAll(body)
	var secret corev1.Secret
	if _, _, err := secretDecoder.Decode(data, nil, &secret); err != nil {
		s.t.Error(err)
	}
	written := journalKey{systemID: m.systemID, secret: secret.Name}
	for key := range secret.Data {
		if id, err := strconv.ParseInt(key, 10, 64); err == nil {
			s.updateJob(id, func(f *facts) { f.journals[written] = f.journals[written] || hasSucceeded })
		}
	}
}

// hasEntryInDoubt reports whether a manager has tried to write the job to a journal, and has never seen that succeed.
func (f facts) hasEntryInDoubt() bool {
	return slices.Contains(slices.Collect(maps.Values(f.journals)), false)
}
