package config

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/berth-ci/berth/internal/textfile"
)

// gitlab-runner's chart runs `register` in each new pod, so the pod's variables configure the runner.
// Berth's chart gets the same result without registering, by setting these.
const (
	// ApplyVariablesVariable, if true, lays the variables of `register` over a file's only entry.
	ApplyVariablesVariable = "BERTH_APPLY_REGISTER_VARIABLES"
	// SecretsFolderVariable names a folder whose files stand in for the variables of SecretFiles.
	SecretsFolderVariable = "BERTH_SECRETS_DIR"
)

const (
	tokenVariable             = "CI_SERVER_TOKEN"
	registrationTokenVariable = "REGISTRATION_TOKEN"
	templateVariable          = "TEMPLATE_CONFIG_FILE"
	googleCredentialsVariable = "GOOGLE_APPLICATION_CREDENTIALS"
	googleCredentialsFile     = "gcs-application-credentials-file"
)

// SecretFiles names the file, which is a Secret's key, that each variable can come from.
var SecretFiles = map[string]string{
	tokenVariable:              "runner-token",
	registrationTokenVariable:  "runner-registration-token",
	"CACHE_S3_ACCESS_KEY":      "accesskey",
	"CACHE_S3_SECRET_KEY":      "secretkey",
	"CACHE_GCS_ACCESS_ID":      "gcs-access-id",
	"CACHE_GCS_PRIVATE_KEY":    "gcs-private-key",
	"CACHE_AZURE_ACCOUNT_NAME": "azure-account-name",
	"CACHE_AZURE_ACCOUNT_KEY":  "azure-account-key",
}

// irregularVariables holds the variables of gitlab-runner whose names do not follow from their keys.
var irregularVariables = map[string]string{
	"url":                          "CI_SERVER_URL",
	"token":                        tokenVariable,
	"tls-ca-file":                  "CI_SERVER_TLS_CA_FILE",
	"tls-cert-file":                "CI_SERVER_TLS_CERT_FILE",
	"tls-key-file":                 "CI_SERVER_TLS_KEY_FILE",
	"clone_url":                    "CLONE_URL",
	"environment":                  "RUNNER_ENV",
	"feature_flags":                "FEATURE_FLAGS",
	"step_runner_image":            "STEP_RUNNER_IMAGE",
	"cache.MaxUploadedArchiveSize": "CACHE_MAXIMUM_UPLOADED_ARCHIVE_SIZE",
	"cache.gcs.CredentialsFile":    googleCredentialsVariable,
	"docker.tls_cert_path":         "DOCKER_CERT_PATH",
	"docker.ipcmode":               "DOCKER_IPC_MODE",
	"machine.MachineDriver":        "MACHINE_DRIVER",
	"machine.MachineName":          "MACHINE_NAME",
	"machine.MachineOptions":       "MACHINE_OPTIONS",
	"kubernetes.context":           "KUBECTL_CONTEXT",
	"kubernetes.retry_backoff_max": "KUBERNETES_REQUEST_RETRY_BACKOFF_MAX",

	"ssh.disable_strict_host_key_checking": "DISABLE_STRICT_HOST_KEY_CHECKING",
	"ssh.known_hosts_file":                 "KNOWN_HOSTS_FILE",
}

// aliasVariables holds gitlab-runner's name for a variable that `berth register` knows by its regular name.
var aliasVariables = map[string]string{
	"kubernetes.retry_limit":         "KUBERNETES_REQUEST_RETRY_LIMIT",
	"machine.MachineOptionsWithName": "MACHINE_OPTIONS_WITH_NAME",
}

var camelCaseBoundary = regexp.MustCompile(`([a-z])([A-Z])`)

// JoinWords respells "cache.s3.BucketName" as "cache-s3-bucket-name", with that separator.
func JoinWords(path, separator string) string {
	spaced := strings.ToLower(camelCaseBoundary.ReplaceAllString(path, "$1.$2"))
	return strings.NewReplacer(".", separator, "_", separator, "-", separator).Replace(spaced)
}

// VariableOf returns the variable by which `register` sets a key. The path is that of a Key.
func VariableOf(path string) string {
	regular := strings.ToUpper(JoinWords(path, "_"))
	if !strings.Contains(path, ".") {
		regular = "RUNNER_" + regular
	}
	return cmp.Or(irregularVariables[path], regular)
}

// Variable is one of `register`'s, with the key that it sets, which Berth may have no use for.
type Variable struct {
	Name    string
	Key     Key
	Setting *Setting
}

// Variables returns those that can override an entry. Callers must not change them.
func Variables() []Variable { return variables() }

var variables = sync.OnceValue(func() []Variable { return variablesOf(Catalog().key("runners")) })

func variablesOf(table *Setting) (found []Variable) {
	for _, setting := range table.Keys {
		key := Key{strings.TrimPrefix(setting.Path, "runners."), shapeOf(setting.Type)}
		switch {
		case key.Path == "id", setting.Support == OtherExecutor, slices.Contains([]Shape{ShapeTime, ShapeTables, ShapeLists}, key.Shape):
		case setting.Table() != nil:
			found = append(found, variablesOf(setting)...)
		case VariableOf(key.Path) != googleCredentialsVariable: // every Google client reads that one by itself
			found = append(found, Variable{VariableOf(key.Path), key, setting})
			if second := aliasVariables[key.Path]; second != "" {
				found = append(found, Variable{second, key, setting})
			}
		}
	}
	return found
}

// withSecretFiles returns an environment in which a file of the secrets' folder stands in for a variable that is empty.
func withSecretFiles(lookUp func(string) (string, bool)) func(string) (string, bool) {
	folder, _ := lookUp(SecretsFolderVariable)
	if folder == "" {
		return lookUp
	}
	read := func(name string) (string, bool) {
		value, set := lookUp(name)
		if file := SecretFiles[name]; value == "" && file != "" {
			if contents, err := os.ReadFile(filepath.Join(folder, file)); err == nil {
				return strings.TrimSpace(string(textfile.Decode(contents))), true
			}
		}
		return value, set
	}
	return func(name string) (string, bool) {
		value, set := read(name)
		if name == tokenVariable && value == "" {
			// `register` takes a runner's token in place of a registration token.
			if other, _ := read(registrationTokenVariable); IsCreatedInGitLab(other) {
				return other, true
			}
		}
		return value, set
	}
}

// applyVariables sets keys of a file's only entry as `register` would. In order of precedence: variables, the entry,
// the template that TEMPLATE_CONFIG_FILE names, and the secrets' folder.
func (l *loader) applyVariables(root *node, environment func(string) (string, bool)) {
	draft := &Draft{onlyEntry(root)}
	if draft.entry == nil {
		return
	}
	if given := l.options.Variables; given != nil {
		for _, variable := range Variables() {
			l.applyVariable(draft, variable, given[variable.Name], true)
		}
		return
	}
	if wanted, _ := strconv.ParseBool(l.getenv(ApplyVariablesVariable)); !wanted {
		return
	}
	l.applyTemplate(draft)
	l.applyGoogleCredentials(draft)
	for _, variable := range Variables() {
		own, _ := environment(variable.Name)
		l.applyVariable(draft, variable, l.getenv(variable.Name), own != "")
	}
}

func (l *loader) applyVariable(draft *Draft, variable Variable, value string, replace bool) {
	if value == "" {
		return
	}
	origin, key := "$"+variable.Name, variable.Key
	if l.hasPlaceholder(value) {
		key.Shape = ShapeString
	}
	// gitlab-runner cannot tell false or 0 from a variable that is not set, so its template wins over those.
	kind, text, _ := parseScalar(key.Shape, value)
	if (&node{kind: kind, text: text}).isZero() {
		replace = false
	}
	if !replace && draft.Get(key.Path) != "" {
		return
	}
	scratch := NewDraft()
	if err := scratch.set(origin, key, value); err != nil {
		l.report(location{key: "runners." + key.Path, node: &node{file: origin}}, SeverityError, CodeWrongType, "%v", errors.Unwrap(err))
		return
	}
	_ = draft.set(origin, key, value) // fails only if the file has something else in a table's place, which gets its own finding
}

func (l *loader) applyTemplate(draft *Draft) {
	path := l.getenv(templateVariable)
	if path == "" {
		return
	}
	data, err := ReadFile(path)
	if err != nil {
		l.report(location{node: &node{file: "$" + templateVariable}}, SeverityError, CodeMissing, "%v", err)
		return
	}
	template, err := parseDocument(path, data)
	if invalid, ok := errors.AsType[*InvalidError](err); ok {
		l.findings = append(l.findings, invalid.Findings...)
		return
	}
	l.checkTemplate(template.root)
	if entry := onlyEntry(template.root); entry != nil {
		*draft.entry = *entry.mergedWith(draft.entry, Catalog().key("runners"))
	}
}

func onlyEntry(root *node) *node {
	if runners := root.child("runners"); runners != nil && runners.isTableList() && len(runners.children) == 1 {
		return runners.children[0]
	}
	return nil
}

func (l *loader) applyGoogleCredentials(draft *Draft) {
	folder := l.getenv(SecretsFolderVariable)
	if folder == "" || draft.Get("cache.gcs.PrivateKey") != "" {
		return
	}
	path := filepath.Join(folder, googleCredentialsFile)
	if _, err := os.Stat(path); err == nil {
		l.applyVariable(draft, Variable{Name: SecretsFolderVariable, Key: Key{"cache.gcs.CredentialsFile", ShapeString}}, path, false)
	}
}
