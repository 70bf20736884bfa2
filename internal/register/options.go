package register

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-ci/berth/internal/config"
)

// Option is how the command line sets a key of the new entry.
type Option struct {
	config.Key
	// Flag has hyphens throughout, also where gitlab-runner's has underscores.
	Flag     string
	Variable string
}

// irregular holds the names of gitlab-runner's that do not follow from their key.
var irregular = map[string]struct{ flag, variable string }{
	"url":                          {variable: "CI_SERVER_URL"},
	"token":                        {variable: "CI_SERVER_TOKEN"},
	"tls-ca-file":                  {variable: "CI_SERVER_TLS_CA_FILE"},
	"tls-cert-file":                {variable: "CI_SERVER_TLS_CERT_FILE"},
	"tls-key-file":                 {variable: "CI_SERVER_TLS_KEY_FILE"},
	"clone_url":                    {variable: "CLONE_URL"},
	"environment":                  {flag: "env", variable: "RUNNER_ENV"},
	"feature_flags":                {variable: "FEATURE_FLAGS"},
	"cache.MaxUploadedArchiveSize": {variable: "CACHE_MAXIMUM_UPLOADED_ARCHIVE_SIZE"},
	"docker.tls_cert_path":         {flag: "docker-cert-path", variable: "DOCKER_CERT_PATH"},
	"docker.tls_verify":            {flag: "docker-tlsverify"},
	"machine.IdleCount":            {flag: "machine-idle-nodes"},
	"machine.MachineDriver":        {variable: "MACHINE_DRIVER"},
	"machine.MachineName":          {variable: "MACHINE_NAME"},
	"machine.MachineOptions":       {variable: "MACHINE_OPTIONS"},
	"docker.ipcmode":               {variable: "DOCKER_IPC_MODE"},
	"cache.gcs.CredentialsFile":    {variable: "GOOGLE_APPLICATION_CREDENTIALS"},
	"kubernetes.context":           {variable: "KUBECTL_CONTEXT"},
}

// Options returns an option for every key that takes effect, except what GitLab supplies and what only a template can spell.
func Options() []Option {
	var options []Option
	for _, key := range config.RunnerKeys() {
		if key.Path != "id" && !slices.Contains([]config.Shape{config.ShapeTime, config.ShapeTables, config.ShapeLists}, key.Shape) {
			options = append(options, Option{key, cmp.Or(irregular[key.Path].flag, words(key.Path, "-")), variableOf(key.Path)})
		}
	}
	return options
}

func variableOf(path string) string {
	regular := strings.ToUpper(words(path, "_"))
	if !strings.Contains(path, ".") {
		regular = "RUNNER_" + regular
	}
	return cmp.Or(irregular[path].variable, regular)
}

var camelHump = regexp.MustCompile(`([a-z])([A-Z])`)

// words respells "cache.s3.BucketName" as "cache-s3-bucket-name".
func words(path, separator string) string {
	spaced := strings.ToLower(camelHump.ReplaceAllString(path, "$1.$2"))
	return strings.NewReplacer(".", separator, "_", separator, "-", separator).Replace(spaced)
}
