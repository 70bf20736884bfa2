package store

import (
	"crypto/rand"
	"encoding/base64"
	"testing"
)

func TestBlockIDsAreDistinctAndAsLongAsMicrosofts(t *testing.T) {
	seen := map[string]bool{}
	for _, upload := range []string{rand.Text(), rand.Text()} {
		for _, number := range []int{1, 10, maxParts} {
			id := blockID(upload, number)
			if decoded, err := base64.StdEncoding.DecodeString(id); err != nil || len(decoded) != 64 || seen[id] {
				t.Errorf("block %d has the id %q: %v", number, id, err)
			}
			seen[id] = true
		}
	}
}
