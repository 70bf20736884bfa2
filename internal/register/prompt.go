package register

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/gitlab"
)

// Ask completes the request by asking for what it lacks. in must be a terminal.
func (r *Request) Ask(in io.Reader, out io.Writer) error {
	keyboard, ok := in.(*os.File)
	if !ok || !term.IsTerminal(int(keyboard.Fd())) {
		return errors.New("there is no terminal to ask on; pass --non-interactive with --url, --token and --executor")
	}
	// Raw throughout, so that a token pasted ahead of its question is not echoed, and Ctrl-C restores the terminal.
	fd := int(keyboard.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return err
	}
	defer func() { _ = term.Restore(fd, state) }()
	p := prompter{terminal: term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{in, out}, prompt)}
	if width, height, err := term.GetSize(fd); err == nil && width > 0 {
		_ = p.terminal.SetSize(width, height) // a failed write shows at the first question
	}
	r.askMissing(&p)
	return p.err
}

// askMissing prompts for each setting that the request lacks.
func (r *Request) askMissing(p *prompter) {
	fill := func(key string, q question) {
		if r.Entry.Get(key) == "" {
			if answer := p.ask(q); answer != "" {
				p.err = r.Entry.Set("your answer", key, answer)
			}
		}
	}
	fill("url", question{text: "Enter the URL of your GitLab, such as https://gitlab.example.com", accept: func(answer string) bool {
		_, err := gitlab.BaseURL(answer)
		return err == nil
	}})
	if r.Entry.Get("token") == "" && r.RegistrationToken == "" {
		r.RegistrationToken = p.ask(question{
			text:   "Enter the runner's token (it will not be shown)",
			secret: true,
			accept: func(answer string) bool { return answer != "" },
		})
	}
	host, _ := os.Hostname()
	fill("name", question{text: "Enter a name for the runner", fallback: host})
	if r.Entry.Get("token") == "" && !config.IsCreatedInGitLab(r.RegistrationToken) && r.Server.Tags == "" {
		r.Server.Tags = p.ask(question{text: "Enter tags for the runner (comma-separated, optional)"})
	}
	fill("executor", question{text: "Enter an executor: " + strings.Join(config.Executors, ", "), accept: func(answer string) bool {
		return slices.Contains(config.Executors, answer)
	}})
	chosen := config.Runner{Executor: r.Entry.Get("executor")}
	switch {
	case chosen.HasDriver():
		fill("custom.run_exec", question{text: "Enter the path of the driver's run_exec", accept: func(answer string) bool { return answer != "" }})
		if r.Entry.Get("custom.config_exec") == "" {
			fill("builds_dir", question{text: "Enter the builds folder in the driver's environment", fallback: "/builds"})
			fill("cache_dir", question{text: "Enter the cache folder there", fallback: "/cache"})
		}
	case chosen.UsesDocker():
		fill("docker.image", question{text: "Enter an image for jobs that name none (optional)"})
	case chosen.OverSSH():
		fill("ssh.host", question{text: "Enter the SSH host's name or address", accept: func(answer string) bool { return answer != "" }})
		fill("ssh.port", question{text: "Enter its SSH port", fallback: "22"})
		fill("ssh.user", question{text: "Enter the user that jobs run as", fallback: "root"})
		if r.Entry.Get("ssh.password") == "" {
			fill("ssh.identity_file", question{text: "Enter the path of the private key (leave it empty to use a password)"})
		}
		if r.Entry.Get("ssh.identity_file") == "" {
			fill("ssh.password", question{text: "Enter the user's password (it will not be shown)", secret: true})
		}
	case chosen.InCluster():
		fill("kubernetes.image", question{text: "Enter an image for jobs that name none (optional)"})
		if r.AgentImage == "" && !hasAgentImage(r.ConfigPath) {
			r.AgentImage = p.ask(question{text: "Enter Berth's own image, which runs beside each job (agent_image)"})
		}
	}
}

func hasAgentImage(path string) bool {
	file, err := config.Open(path)
	return os.Getenv(config.AgentImageVariable) != "" || err == nil && file.AgentImage != ""
}

const prompt = "> "

type question struct {
	text     string
	fallback string
	secret   bool
	// accept is nil if any answer will do.
	accept func(string) bool
}

// prompter asks questions on a terminal. After its first error it asks nothing more.
type prompter struct {
	terminal *term.Terminal
	err      error
}

// ask repeats a question until the answer is acceptable.
func (p *prompter) ask(q question) string {
	if q.fallback != "" {
		q.text += " [" + q.fallback + "]"
	}
	for p.err == nil {
		fmt.Fprintf(p.terminal, "%s:\n", q.text)
		read := p.terminal.ReadLine
		if q.secret {
			read = func() (string, error) { return p.terminal.ReadPassword(prompt) }
		}
		answer, err := read()
		if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
			fmt.Fprintln(p.terminal)
			p.err = errors.New("cancelled; nothing was registered")
			break
		}
		answer = cmp.Or(strings.TrimSpace(answer), q.fallback)
		if q.accept == nil || q.accept(answer) {
			return answer
		}
		fmt.Fprintln(p.terminal, "That is not a valid answer.")
	}
	return ""
}
