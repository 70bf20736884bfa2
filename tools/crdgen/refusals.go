package main

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// alwaysFails is the CEL rule of a key that is a likely mistake. Such a key must be in the schema,
// since the API server drops unknown keys before any rule can see them.
const alwaysFails = "false"

// refuse adds the wrong key to a table, with a rule that rejects it and names the right one.
func refuse(table schema, wrong, kind, right string) {
	rejected := schema{Type: kind, XValidations: apiextensions.ValidationRules{{Rule: alwaysFails, Message: "write " + right}}}
	switch kind {
	case "array":
		rejected.Items = &apiextensions.JSONSchemaPropsOrArray{Schema: &schema{Type: "object", XPreserveUnknownFields: new(true)}}
		if known := table.Properties[right].Items; known != nil && known.Schema.Type != "object" {
			rejected.Items = known
		}
	case "object":
		rejected.XPreserveUnknownFields = new(true)
	}
	table.Properties[wrong] = rejected
}

// refuseOtherCase refuses camelCase where snake_case belongs, and the reverse, at every depth.
func refuseOtherCase(s schema) {
	walkTables(s, func(table schema) {
		for _, name := range slices.Sorted(maps.Keys(table.Properties)) {
			key := table.Properties[name]
			if len(key.XValidations) > 0 && key.XValidations[0].Rule == alwaysFails {
				continue
			}
			for _, other := range []string{snakeCase(name), camelCase(name)} {
				if other != name {
					refuse(table, other, key.Type, name)
				}
			}
		}
	})
}

// refusePodFields refuses what people copy from a pod's spec into [runners.kubernetes].
func refusePodFields(table schema) {
	for _, name := range []string{"node_selector", "priority_class_name", "runtime_class_name", "scheduler_name", "dns_policy", "dns_config", "host_aliases"} {
		refuse(table, camelCase(name), table.Properties[name].Type, name)
	}
	refuse(table, "tolerations", "array", "node_tolerations")
	refuse(table, "serviceAccountName", "string", "service_account")
	refuse(table, "imagePullSecrets", "array", "image_pull_secrets, as a list of names")
	refuse(table, "securityContext", "object", "pod_security_context or build_container_security_context")
	refuse(table, "resources", "object", "cpu_request, memory_limit and so on")
}

func forbidOtherNamespaces(table schema) {
	for name, rule := range map[string]string{"namespace_per_job": "!self", "namespace_overwrite_allowed": "size(self) == 0"} {
		key := table.Properties[name]
		key.XValidations = apiextensions.ValidationRules{{Rule: rule, Message: "it needs rights in every namespace; run such a manager with the chart"}}
		table.Properties[name] = key
	}
}

var (
	capitals   = regexp.MustCompile(`[A-Z]+`)
	underscore = regexp.MustCompile(`_[a-z]`)
)

func snakeCase(name string) string { return strings.ToLower(capitals.ReplaceAllString(name, "_$0")) }

func camelCase(name string) string {
	return underscore.ReplaceAllStringFunc(name, func(pair string) string { return strings.ToUpper(pair[1:]) })
}
