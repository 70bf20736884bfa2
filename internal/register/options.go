package register

import (
	"cmp"

	"github.com/berth-ci/berth/internal/config"
)

// Option is how the command line sets a key of the new entry.
type Option struct {
	config.Key
	// Flag has hyphens throughout, also where gitlab-runner's has underscores.
	Flag     string
	Variable string
}

// irregularFlags holds the flags of gitlab-runner whose names do not follow from their keys.
var irregularFlags = map[string]string{
	"environment":          "env",
	"docker.tls_cert_path": "docker-cert-path",
	"docker.tls_verify":    "docker-tlsverify",
	"machine.IdleCount":    "machine-idle-nodes",
}

// Options returns an option for every key that takes effect, except those that GitLab supplies or only a template can express.
func Options() []Option {
	var options []Option
	for _, key := range config.RunnerKeys() {
		needsTemplate := key.Shape == config.ShapeTime || key.Shape == config.ShapeTables || key.Shape == config.ShapeLists
		if key.Path == "id" || needsTemplate {
			continue
		}
		flag := cmp.Or(irregularFlags[key.Path], config.JoinWords(key.Path, "-"))
		options = append(options, Option{key, flag, config.VariableOf(key.Path)})
	}
	return options
}
