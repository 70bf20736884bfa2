package gitlabsim

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// maxJSON is Workhorse's limit for a job request. No other JSON body comes near it.
const maxJSON = 32 << 10

// readJSON decodes the body, or refuses the request and returns false. It reads to the end, because only then
// does net/http notice a client that hangs up.
func readJSON[Body any](w http.ResponseWriter, r *http.Request) (body Body, ok bool) {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxJSON))
	if err == nil {
		err = json.Unmarshal(data, &body)
	}
	if err != nil {
		refuseBody(w, err)
	}
	return body, err == nil
}

func writeJSON[Body any](w http.ResponseWriter, code int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}

// refuse answers with an error in Rails' form. The detail may be empty.
func refuse(w http.ResponseWriter, code int, detail string) {
	message := fmt.Sprintf("%d %s", code, http.StatusText(code))
	if detail != "" {
		message += " - " + detail
	}
	writeJSON(w, code, struct {
		Message string `json:"message"`
	}{message})
}

func refuseBody(w http.ResponseWriter, err error) {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, "")
		return
	}
	refuse(w, http.StatusBadRequest, err.Error())
}
