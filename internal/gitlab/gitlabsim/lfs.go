package gitlabsim

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
)

// StoreLFS keeps a large file, and returns the pointer that a commit holds in its place.
func (p *Project) StoreLFS(content string) (pointer string, err error) {
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	pointer = fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", id, len(content))
	return pointer, os.WriteFile(p.lfsFile(id), []byte(content), 0o600)
}

func (p *Project) lfsFile(id string) string { return filepath.Join(p.folder, "lfs-"+id) }

// serveLFS answers the batch API, or else sends the object with that id.
func (p *Project) serveLFS(w http.ResponseWriter, r *http.Request, id string) {
	if id != "batch" {
		http.ServeFile(w, r, p.lfsFile(id))
		return
	}
	var batch struct {
		Objects []struct {
			ID      string `json:"oid"`
			Size    int64  `json:"size"`
			Actions struct {
				Download struct {
					Href string `json:"href"`
				} `json:"download"`
			} `json:"actions"`
		} `json:"objects"`
	}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxNegotiation)).Decode(&batch); err != nil {
		refuseBody(w, err)
		return
	}
	for i, object := range batch.Objects {
		batch.Objects[i].Actions.Download.Href = p.server.URL() + "/" + p.Path + ".git/info/lfs/objects/" + object.ID
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(batch) // a client that hangs up has its own error
}
