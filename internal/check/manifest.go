package check

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/operator/desired"
)

// secretPlaceholder takes the place of what the operator would read from a Secret.
const secretPlaceholder = placeholder + "0"

// manifest is a Runner or a MultiRunner, with the nodes that know its lines.
type manifest struct {
	desired.Owner
	node *yaml.Node
}

// readManifests checks a document that is a Runner, a MultiRunner or a list of such, and passes over any other.
func (r *Report) readManifests(document *yaml.Node) {
	kind := member(document, "kind")
	if kind == nil {
		return
	}
	switch kind.Value {
	case "List", "RunnerList", "MultiRunnerList":
		if items := member(document, "items"); items != nil {
			for _, item := range items.Content {
				r.readManifests(item)
			}
		}
	case string(desired.Runner), string(desired.MultiRunner):
		r.Form = "a manifest for the operator"
		if version := member(document, "apiVersion"); version == nil || version.Value != v1beta2.GroupVersion.String() {
			r.fail(kind.Line, config.CodeUnsupported, "Berth's operator serves a "+kind.Value+" only with apiVersion "+v1beta2.GroupVersion.String())
			return
		}
		m := &manifest{node: document}
		m.Kind = desired.Kind(kind.Value)
		if r.decodeManifest(m) {
			r.reviewManifest(m)
		}
	}
}

// decodeManifest fills in the owner, as kubectl and the API server would read it. It returns false if it cannot.
func (r *Report) decodeManifest(m *manifest) bool {
	text, err := yaml.Marshal(m.node)
	if err == nil {
		text, err = kubeyaml.YAMLToJSONStrict(text)
	}
	if err != nil { // its message may quote a value
		r.failField(m, "", config.CodeSyntax, "kubectl cannot read this object: look for a key that is given twice, or an alias to something outside it")
		return false
	}
	var unknown []error
	if m.Kind == desired.Runner {
		var object v1beta2.Runner
		unknown, err = strictjson.UnmarshalStrict(text, &object)
		m.Owner = desired.OfRunner(&object)
	} else {
		var object v1beta2.MultiRunner
		unknown, err = strictjson.UnmarshalStrict(text, &object)
		m.Owner = desired.OfMultiRunner(&object)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		shape, _, _ := strings.Cut(wrong.Value, " ") // a number's value follows
		r.failField(m, withoutGoNames(wrong.Field), config.CodeWrongType, "cannot be this "+shape+"; `kubectl explain` gives the field's type")
		return false
	}
	if err != nil {
		r.failField(m, "spec", config.CodeInvalidValue, err.Error())
		return false
	}
	for _, err := range unknown {
		var field strictjson.FieldError
		if errors.As(err, &field) {
			r.failField(m, field.FieldPath(), config.CodeUnknownKey, "unknown field, so kubectl refuses the object; `kubectl explain` lists the fields")
		}
	}
	return true
}

// withoutGoNames drops the embedded structs from a field's path.
func withoutGoNames(path string) string {
	isEmbedded := func(name string) bool { return name != "" && name[:1] != strings.ToLower(name[:1]) }
	return strings.Join(slices.DeleteFunc(strings.Split(path, "."), isEmbedded), ".")
}

// reviewManifest checks the config that the operator would make, and then what else the operator would refuse.
func (r *Report) reviewManifest(m *manifest) {
	r.checkRequiredFields(m)
	text, err := m.Config(m.inputs())
	if err != nil {
		r.failField(m, "spec", config.CodeInvalidValue, err.Error())
		return
	}
	// ForDrill asks for nothing that the operator supplies.
	review := examine(r.Path, text, config.ExamineOptions{
		Purpose:     config.ForDrill,
		Line:        m.lineFinder(text),
		Placeholder: placeholder,
		LookupEnv:   m.lookUpEnv,
	})
	r.reviews = append(r.reviews, review)
	r.manifests[review] = m
	if _, _, err := review.Result(); err != nil {
		return
	}
	// Only the operator knows its flags and its own namespace, which is never "-".
	accepted, err := m.Review(desired.Policy{BuildNamespaces: []string{"*"}, OperatorNamespace: "-"}, m.inputs().CacheKeys)
	if err != nil {
		r.failField(m, m.fieldNamedIn(err.Error()), config.CodeInvalidValue, review.Redactor().Replace(err.Error()))
	}
	const managersClass = "runner_priority_class_name" // the review has all other warnings
	for _, warning := range accepted.Warnings {
		if strings.HasPrefix(warning.Message, managersClass) {
			r.fileFindings = append(r.fileFindings, m.finding(r.Path, "spec."+managersClass, config.SeverityWarning, CodeSystemPriority, warning.Message))
		}
	}
}

func (r *Report) checkRequiredFields(m *manifest) {
	if m.Name == "" {
		r.failField(m, "metadata.name", config.CodeMissing, "is required")
	}
	if len(m.Entries) == 0 {
		r.failField(m, "spec.entries", config.CodeMissing, "needs at least one entry")
	}
	for i, entry := range m.Entries {
		given := entry.Authentication
		hasToken := given.Token != nil && given.AccessToken == nil && given.CreateOptions == nil
		createsRunner := given.Token == nil && given.AccessToken != nil && given.CreateOptions != nil
		if !hasToken && !createsRunner {
			r.failField(m, m.entryPath(i)+".authentication", config.CodeMissing, "give either token, or access_token with create_options")
		}
	}
}

// inputs returns placeholders for the Secrets that the manifest names.
func (m *manifest) inputs() desired.Inputs {
	in := desired.Inputs{Tokens: map[string]string{}, CacheKeys: map[string]desired.CacheKeys{}}
	for _, entry := range m.Entries {
		in.Tokens[entry.Name] = secretPlaceholder
		// Without the manifest's CA, a live check would blame GitLab's certificate.
		if token := entry.Authentication.Token; token != nil && m.CA == nil {
			in.Tokens[entry.Name] = cmp.Or(desired.SecretText([]byte(token.Value)), secretPlaceholder)
		}
		if entry.CacheSecretName != "" && entry.Cache != nil {
			in.CacheKeys[entry.Name] = cacheKeyPlaceholders(entry.Cache.Raw)
		}
	}
	return in
}

// cacheKeyPlaceholders returns the keys that a cache of this type takes from its Secret, or nil.
func cacheKeyPlaceholders(cache []byte) desired.CacheKeys {
	var table struct{ Type string }
	_ = json.Unmarshal(cache, &table) // another shape gets its own finding
	return desired.CacheKeysWith(table.Type, []byte(secretPlaceholder))
}

// lookUpEnv looks a variable up in the managers' environment, as far as the manifest gives it, and then in this process's.
func (m *manifest) lookUpEnv(name string) (string, bool) {
	for _, variable := range slices.Backward(m.Env) {
		if variable.Name == name && variable.ValueFrom == nil {
			return variable.Value, true
		}
	}
	if name == config.AgentImageVariable && m.Image != "" {
		return m.Image, true
	}
	return os.LookupEnv(name)
}

func (r *Report) failField(m *manifest, field, code, message string) {
	r.fileFindings = append(r.fileFindings, m.finding(r.Path, field, config.SeverityError, code, message))
}
