package gitlab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// MaxPayload is the size of the largest job that is accepted.
const MaxPayload = 32 << 20

// readPayload decodes a job. Failing that, it still finds the id and token, so that the job can be failed.
func readPayload(body io.Reader) (*Payload, error) {
	data, err := io.ReadAll(io.LimitReader(body, MaxPayload+1))
	if len(data) > MaxPayload {
		err = fmt.Errorf("it is larger than the limit of %d MiB", MaxPayload>>20)
	}
	if err == nil {
		var payload Payload
		if err = json.Unmarshal(data, &payload); err == nil {
			return &payload, nil
		}
	}
	return salvage(data), err
}

func salvage(data []byte) *Payload {
	var payload Payload
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		var key json.Token
		switch key, err = decoder.Token(); {
		case err != nil:
		case key == "id":
			err = decoder.Decode(&payload.ID)
		case key == "token":
			err = decoder.Decode(&payload.Token)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
	}
	return &payload
}
