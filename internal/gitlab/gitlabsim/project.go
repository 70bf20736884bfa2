package gitlabsim

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const branch = "main"

// Project is a git repository whose commits go to the branch "main".
type Project struct {
	ID   int64
	Path string
	// SHA is the newest commit. Commit changes it, so do not read it while Commit runs.
	SHA string

	server     *Server
	folder     string
	committing sync.Mutex // taken before Server.mu
	newest     pipeline   // written under both committing and Server.mu
}

// Submodule places another project's newest commit at Path, with a relative URL.
type Submodule struct {
	Path    string
	Project *Project
}

// pipeline is the one pipeline that each commit has.
type pipeline struct {
	id  int64
	sha string
}

func (p pipeline) ref() string { return "refs/pipelines/" + strconv.FormatInt(p.id, 10) }

var projectPath = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*)+$`)

// AddProject creates a project, such as "group/name", whose first commit holds the files by path.
func (s *Server) AddProject(path string, files map[string]string, submodules ...Submodule) (*Project, error) {
	if !projectPath.MatchString(path) || strings.HasSuffix(path, ".git") {
		return nil, fmt.Errorf("%q is not a project path such as group/name", path)
	}
	project := &Project{ID: s.lastID.Add(1), Path: path, server: s}
	project.folder = filepath.Join(s.folder, strconv.FormatInt(project.ID, 10))
	if _, err := s.runGit(nil, "init", "--quiet", "--bare", "--template=", "--initial-branch="+branch, project.folder); err != nil {
		return nil, err
	}
	if err := project.commit(change{write: files, submodules: submodules}); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.projects[path] != nil {
		return nil, fmt.Errorf("project %s exists already", path)
	}
	s.projects[path] = project
	return project, nil
}

// DefaultProject returns "drill/app".
func (s *Server) DefaultProject() *Project { return s.defaultProject }

// Commit adds a commit that writes the files and removes the named paths. Jobs queued from now on check it out.
func (p *Project) Commit(files map[string]string, remove ...string) error {
	return p.commit(change{write: files, remove: remove})
}

// Branch makes a branch that stays at the newest commit.
func (p *Project) Branch(name string) error {
	_, err := p.server.runGit(nil, "--git-dir="+p.folder, "update-ref", "refs/heads/"+name, p.head())
	return err
}

type change struct {
	write      map[string]string
	remove     []string
	submodules []Submodule
}

func (p *Project) commit(c change) error {
	p.committing.Lock()
	defer p.committing.Unlock()
	next := pipeline{id: p.server.lastID.Add(1)}
	stream, err := p.importStream(c, next)
	if err != nil {
		return fmt.Errorf("project %s: %w", p.Path, err)
	}
	if next.sha, err = p.server.runGit(stream, "--git-dir="+p.folder, "fast-import", "--quiet"); err != nil {
		return err
	}
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	p.newest, p.SHA = next, next.sha
	return nil
}

// importStream tells git fast-import to commit the change, point the pipeline's ref at it, and print its id.
func (p *Project) importStream(c change, next pipeline) ([]byte, error) {
	paths := slices.Sorted(maps.Keys(c.write))
	for _, path := range slices.Concat(paths, c.remove) {
		if !fs.ValidPath(path) || path == "." {
			return nil, fmt.Errorf("%q is not a path inside a repository", path)
		}
	}
	var stream, modules bytes.Buffer
	writeFile := func(path, content string) {
		fmt.Fprintf(&stream, "M 100644 inline %s\ndata %d\n%s\n", quote(path), len(content), content)
	}
	fmt.Fprintf(&stream, "commit refs/heads/%s\nmark :1\ncommitter Berth <berth@example.com> %d +0000\ndata <<END\nUpdate files\nEND\n",
		branch, time.Now().Unix())
	if p.newest.sha != "" {
		fmt.Fprintf(&stream, "from %s\n", p.newest.sha)
	}
	for _, path := range c.remove {
		fmt.Fprintf(&stream, "D %s\n", quote(path))
	}
	for _, submodule := range c.submodules {
		relative, err := filepath.Rel(p.Path, submodule.Project.Path+".git")
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(&stream, "M 160000 %s %s\n", submodule.Project.head(), quote(submodule.Path))
		fmt.Fprintf(&modules, "[submodule %[1]s]\n\tpath = %[1]s\n\turl = %s\n", quote(submodule.Path), relative)
	}
	if modules.Len() > 0 {
		writeFile(".gitmodules", modules.String())
	}
	for _, path := range paths {
		writeFile(path, c.write[path])
	}
	fmt.Fprintf(&stream, "\nreset %s\nfrom :1\n\nget-mark :1\n", next.ref())
	return stream.Bytes(), nil
}

func (p *Project) head() string {
	p.server.mu.Lock()
	defer p.server.mu.Unlock()
	return p.newest.sha
}

var gitEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// quote writes a path as fast-import and git's config files both read it.
func quote(path string) string { return `"` + gitEscapes.Replace(path) + `"` }

// runGit returns what git printed.
func (s *Server) runGit(input []byte, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := s.gitCommand(context.Background(), args...)
	command.Stdin, command.Stderr = bytes.NewReader(input), &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("the GitLab simulator cannot run git: %w", withStderr(err, stderr.String()))
	}
	return strings.TrimSpace(string(output)), nil
}

func withStderr(err error, stderr string) error {
	if first, _, _ := strings.Cut(stderr, "\n"); first != "" {
		return fmt.Errorf("%w: %s", err, first)
	}
	return err
}
