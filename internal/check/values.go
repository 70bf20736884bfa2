package check

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	helmyaml "sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/helmvalues"
)

// valuesFile is a chart's values, with the nodes that know their lines.
type valuesFile struct {
	*Report
	data   []byte
	node   *yaml.Node
	values helmvalues.Values
}

// readValues reports what the chart would refuse or note, and checks the configs that it would make.
func (r *Report) readValues(data []byte, document, node *yaml.Node) {
	values, err := decodeValues(document, node)
	if err != nil {
		r.fail(node.Line, config.CodeSyntax, "Helm cannot read these values: look for a key that is not text, or an alias that holds itself")
		return
	}
	f := valuesFile{r, data, node, values}
	for _, remark := range helmvalues.Review(values) {
		r.fileFindings = append(r.fileFindings, config.Finding{
			File:     r.Path,
			Line:     nearestLine(node, remark.Path, named),
			Key:      strings.Join(remark.Path, "."),
			Severity: remark.Severity,
			Code:     remark.Code,
			Message:  remark.Message,
		})
	}
	if values.IsSet("operator.enabled") {
		return
	}
	shards := values.Shards()
	shared := configIn(node, "config") != nil
	if len(shards) == 0 || shared {
		f.checkConfig(node, withShardsProjects(values))
	}
	for _, own := range shards {
		shard := named(member(node, "shards"), own.Text("name"))
		switch partial := configIn(shard, "config"); {
		case shared && partial != nil && configIn(shard, "configOverride") == nil:
			r.notChecked(partial.Line, "a shard's config overrides the release's, and is not checked")
		case !shared || configIn(shard, "configOverride") != nil:
			f.checkConfig(cmp.Or(shard, node), values.ForShard(own))
		}
	}
}

// withShardsProjects returns the values with the lowest projectCount of any shard, since the release's config must suit them all.
func withShardsProjects(values helmvalues.Values) helmvalues.Values {
	var counts []float64
	for _, own := range values.Shards() {
		count, _ := values.ForShard(own).Get("projectCount").(float64)
		counts = append(counts, count)
	}
	if len(counts) == 0 {
		return values
	}
	values = maps.Clone(values)
	values["projectCount"] = slices.Min(counts)
	return values
}

// decodeValues reads a node as Helm does, for which "yes" is true and a key may come twice. Its aliases may point anywhere in the document.
func decodeValues(document, node *yaml.Node) (helmvalues.Values, error) {
	node.Anchor = cmp.Or(node.Anchor, placeholder+"anchor")
	text, err := yaml.Marshal(&yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{document, {Kind: yaml.AliasNode, Value: node.Anchor}}})
	if err != nil {
		return nil, err
	}
	var both [2]any
	err = helmyaml.Unmarshal(text, &both)
	values, _ := both[1].(map[string]any)
	return values, err
}

// configIn returns the text of runners.config or runners.configOverride, or nil.
func configIn(values *yaml.Node, name string) *yaml.Node {
	if text := member(member(values, "runners"), name); text != nil && text.Kind == yaml.ScalarNode && text.Tag != "!!null" && text.Value != "" {
		return text
	}
	return nil
}

// checkConfig checks the config of the release or of a shard, whose own values are at node.
func (f valuesFile) checkConfig(node *yaml.Node, values helmvalues.Values) {
	whole := cmp.Or(configIn(node, "configOverride"), configIn(f.node, "configOverride"))
	scalar := cmp.Or(whole, configIn(node, "config"))
	line := func(int) int { return node.Line }
	template, _ := helmvalues.Values{}.Get("runners.config").(string)
	if scalar != nil {
		template = scalar.Value
		line = lineFinder(f.data, scalar)
	}
	text, gaps, err := renderRoughly(template, node)
	if invalid, ok := errors.AsType[*templateError](err); ok {
		f.fail(line(invalid.line), config.CodeSyntax, invalid.Error())
		return
	}
	for _, gap := range gaps {
		f.notChecked(line(gap), "what Helm puts here is not checked")
	}
	options := config.ExamineOptions{Line: line, Placeholder: placeholder, Variables: map[string]string{}}
	if whole != nil {
		text = withoutGivenVariables(text, values)
		options.Purpose = config.ForCheck
		options.LookupEnv = withAgentImage
	} else {
		if count, _ := values.Get("projectCount").(float64); count >= 1 && strings.Contains(text, "[[runners]]") {
			text += fmt.Sprintf("\n[[runners.cells]]\nname = 'project'\ncount = %d\n", int(count)) // as the chart does
		}
		options.Purpose = config.ForTemplate
		options.Executor = cmp.Or(values.Text("runners.executor"), config.ExecutorKubernetes)
		options.Variables = registerVariables(values)
		options.KeepsGlobal = []string{"agent_image"}
	}
	f.reviews = append(f.reviews, examine(f.Path, []byte(text), options))
}

func (r *Report) notChecked(line int, what string) {
	r.fileFindings = append(r.fileFindings, config.Finding{
		File:     r.Path,
		Line:     line,
		Key:      "runners",
		Severity: config.SeverityInfo,
		Code:     CodeNotChecked,
		Message:  what + "; to check it, render the chart and name the config that comes out",
	})
}

// registerVariables returns the variables of `register` that the values set, and that Berth honours or refuses. The others have a note already.
func registerVariables(values helmvalues.Values) map[string]string {
	variables := map[string]string{}
	for _, variable := range values.Variables() {
		variables[variable.Name] = variable.Value
		if variable.Indirect || strings.Contains(variable.Value, "$(") {
			variables[variable.Name] = placeholder + "0"
		}
	}
	for _, variable := range config.Variables() {
		if variable.Setting.Reason != "" && variable.Setting.Support != config.Restricting {
			delete(variables, variable.Name)
		}
	}
	return variables
}

var (
	// expandedSetting matches those in which a manager fills in its own variables. Any other's are a job's.
	expandedSetting   = regexp.MustCompile(`(?i)\b(url|token|SessionToken|Access(Key|ID)|SecretKey|PrivateKey|Account(Name|Key))\s*=\s*["'][^"'\n]*`)
	variableReference = regexp.MustCompile(`\$\{\w+\}|\$\w+`)
)

// withoutGivenVariables puts a placeholder for each variable of a whole config that the manager's pod may have, and this process lacks.
func withoutGivenVariables(text string, values helmvalues.Values) string {
	hasSecrets := slices.ContainsFunc([]string{"runnerToken", "runnerRegistrationToken", "runners.secret", "runners.cache.secretName", "secrets"}, values.IsSet)
	variables := values.Variables()
	replace := func(reference string) string {
		name := strings.Trim(reference, "${}")
		given := values.IsSet("extraEnvFromRefs") || hasSecrets && config.SecretFiles[name] != "" ||
			slices.ContainsFunc(variables, func(variable helmvalues.Variable) bool { return variable.Name == name })
		if given && name != "CELL" && os.Getenv(name) == "" {
			return placeholder + "0" + name
		}
		return reference
	}
	return expandedSetting.ReplaceAllStringFunc(text, func(setting string) string {
		return variableReference.ReplaceAllStringFunc(setting, replace)
	})
}

// withAgentImage is this process's environment, with the variable that the chart always sets.
func withAgentImage(name string) (string, bool) {
	if name == config.AgentImageVariable {
		return cmp.Or(os.Getenv(name), "berth"), true
	}
	return os.LookupEnv(name)
}
