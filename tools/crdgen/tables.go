package main

import (
	"reflect"
	"time"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/tools/internal/meaning"
)

// anyValue is the schema of a value that has no single type. The operator checks it instead.
var anyValue = schema{XPreserveUnknownFields: new(true)}

// schemaOf describes a key of config.toml.
func schemaOf(key *config.Setting, meanings meaning.Index) schema {
	s := valueOf(key, key.Type, meanings)
	s.Description = meanings.Of(key)
	return s
}

func valueOf(key *config.Setting, t reflect.Type, meanings meaning.Index) schema {
	switch t {
	case reflect.TypeFor[config.Overlay]():
		s := schemaOf(key.Overlaid(), meanings)
		dropDescriptions(s)
		return s
	case reflect.TypeFor[config.Duration]():
		return schema{XIntOrString: true}
	case reflect.TypeFor[time.Time]():
		return schema{Type: "string"}
	case reflect.TypeFor[config.StringList](), reflect.TypeFor[config.FreeForm]():
		return anyValue
	}
	switch t.Kind() {
	case reflect.Pointer:
		return valueOf(key, t.Elem(), meanings)
	case reflect.Slice:
		return schema{Type: "array", Items: &apiextensions.JSONSchemaPropsOrArray{Schema: new(valueOf(key, t.Elem(), meanings))}}
	case reflect.Map:
		return schema{Type: "object", AdditionalProperties: &apiextensions.JSONSchemaPropsOrBool{Allows: true, Schema: new(valueOf(key, t.Elem(), meanings))}}
	case reflect.Struct:
		return tableOf(key, meanings)
	default:
		return schema{Type: meaning.ScalarName(t)}
	}
}

func tableOf(table *config.Setting, meanings meaning.Index) schema {
	s := schema{Type: "object", Properties: map[string]schema{}}
	for _, key := range table.Keys {
		s.Properties[key.Name] = schemaOf(key, meanings)
		if key.Name != snakeCase(key.Name) { // people write these in any letter case, and so the operator has to look at them
			s.XPreserveUnknownFields = new(true)
		}
	}
	switch table.Table() {
	case reflect.TypeFor[config.PluginConfig]():
		s.XPreserveUnknownFields = new(true)
	case reflect.TypeFor[config.Affinity](), reflect.TypeFor[config.PodSecurityContext](), reflect.TypeFor[config.ContainerSecurityContext]():
		refuseOtherCase(s)
	case reflect.TypeFor[config.Kubernetes]():
		s.Properties["terminationGracePeriodSeconds"] = schema{Type: "integer", Description: "Has no effect; see pod_termination_grace_period_seconds."}
		s.Properties["node_tolerations"] = schema{
			XPreserveUnknownFields: new(true),
			Description:            s.Properties["node_tolerations"].Description + " A list as in a pod works too.",
		}
		refusePodFields(s)
	}
	return s
}
