package gitlabsim

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"
)

// maxNegotiation bounds a fetch's list of wanted and known commits, once unpacked.
const maxNegotiation = 8 << 20

// gitCommand runs git apart from the user's configuration and from any repository that the caller is in.
// Use only commands that are built into the git binary: an image may lack the rest.
func (s *Server) gitCommand(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "git", args...)
	command.Dir, command.WaitDelay = s.folder, time.Second
	command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GIT_") })
	command.Env = append(command.Env, "HOME="+s.folder, "XDG_CONFIG_HOME="+s.folder, "GIT_CONFIG_NOSYSTEM=1")
	return command
}

var gitRoute = regexp.MustCompile(`^/+(.+?)(?:\.git)?/(info/refs|git-upload-pack|info/lfs/objects/(\w+))$`)

// serveGit is the read-only half of git's smart HTTP protocol, and of LFS.
func (s *Server) serveGit(w http.ResponseWriter, r *http.Request) {
	route := gitRoute.FindStringSubmatch(r.URL.Path)
	if route == nil {
		refuse(w, http.StatusNotFound, "")
		return
	}
	user, token, _ := r.BasicAuth()
	switch project := s.project(route[1]); {
	case user != gitUser || !s.isRunning(token):
		w.Header().Set("WWW-Authenticate", `Basic realm="GitLab"`)
		http.Error(w, "HTTP Basic: Access denied.", http.StatusUnauthorized)
	case project == nil:
		http.Error(w, "The project was not found.", http.StatusNotFound)
	case route[3] != "":
		project.serveLFS(w, r, route[3])
	case route[2] == "git-upload-pack":
		s.sendPack(w, r, project)
	case r.URL.Query().Get("service") == "git-upload-pack":
		s.listRefs(w, r, project)
	default:
		http.Error(w, "A job token may only fetch.", http.StatusForbidden)
	}
}

func (s *Server) project(path string) *Project {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.projects[path]
}

func (s *Server) uploadPack(r *http.Request, args ...string) *exec.Cmd {
	// A shallow submodule is fetched by the id of a commit that may no longer be a tip.
	options := []string{"-c", "uploadpack.allowAnySHA1InWant=true", "-c", "uploadpack.allowFilter=true", "upload-pack", "--stateless-rpc"}
	command := s.gitCommand(r.Context(), append(options, args...)...)
	if wantsVersion2(r) {
		command.Env = append(command.Env, "GIT_PROTOCOL=version=2")
	}
	return command
}

func wantsVersion2(r *http.Request) bool { return r.Header.Get("Git-Protocol") == "version=2" }

func (s *Server) listRefs(w http.ResponseWriter, r *http.Request, project *Project) {
	refs, err := s.uploadPack(r, "--advertise-refs", project.folder).Output()
	if err != nil {
		http.Error(w, "git upload-pack: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
	if !wantsVersion2(r) {
		_, _ = io.WriteString(w, "001e# service=git-upload-pack\n0000")
	}
	_, _ = w.Write(refs)
}

func (s *Server) sendPack(w http.ResponseWriter, r *http.Request, project *Project) {
	negotiation, err := readNegotiation(w, r)
	if err != nil {
		refuseBody(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
	command := s.uploadPack(r, project.folder)
	command.Stdin, command.Stdout = bytes.NewReader(negotiation), w
	_ = command.Run() // git tells the client of a failure within the stream
}

func readNegotiation(w http.ResponseWriter, r *http.Request) (_ []byte, err error) {
	body := r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	return io.ReadAll(http.MaxBytesReader(w, body, maxNegotiation))
}
