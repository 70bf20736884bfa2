// Crdgen completes the CRDs that controller-gen has written. It gives the tables of config.toml their schemas, from package config's
// types, and has the API server refuse a key in the wrong spelling, which it would otherwise drop without a word.
package main

import (
	"log"
	"os"
	"path/filepath"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/tools/internal/meaning"
)

type schema = apiextensions.JSONSchemaProps

// definition is a CRD without the status that a file has no use for.
type definition struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec apiextensions.CustomResourceDefinitionSpec `json:"spec"`
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: crdgen REPOSITORY")
	}
	files, err := generate(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for path, text := range files {
		if err := os.WriteFile(path, text, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns what each file should hold, by its path. A file that is already complete comes out as it is.
func generate(repository string) (map[string][]byte, error) {
	meanings, err := meaning.Read(filepath.Join(repository, "internal/config"))
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for _, plural := range []string{"runners", "multirunners"} {
		path := filepath.Join(repository, "deploy/crds", "gitlab.k8s.alekc.dev_"+plural+".yaml")
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var crd definition
		if err := yaml.Unmarshal(text, &crd); err != nil {
			return nil, err
		}
		complete(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"], meanings)
		if text, err = yaml.Marshal(crd); err != nil {
			return nil, err
		}
		files[path] = append([]byte("# Generated from api/v1beta2 and internal/config by `go generate ./...`.\n"), text...)
	}
	return files, nil
}

// complete adds the schemas of config.toml's tables, and the rules against misspelt keys, to a CRD's spec.
func complete(spec schema, meanings meaning.Index) {
	// Kubernetes describes its own types at a length that would not fit the annotation of `kubectl apply`.
	for _, name := range []string{"runner_affinity", "runner_env", "runner_resources", "runner_security_context", "runner_volumes", "runner_volume_mounts"} {
		dropDescriptions(spec.Properties[name])
	}
	for _, name := range []string{"runner_affinity", "runner_security_context"} {
		refuseOtherCase(spec.Properties[name])
	}
	entry := spec
	if entries, several := spec.Properties["entries"]; several {
		entry = *entries.Items.Schema
	}
	for field, path := range map[string]string{
		"executor_config": "runners.kubernetes",
		"cache":           "runners.cache",
		"cells":           "runners.cells",
	} {
		table := schemaOf(config.Catalog().Find(path), meanings)
		old := entry.Properties[field]
		table.Description = old.Description
		table.MaxItems = old.MaxItems
		entry.Properties[field] = table
	}
	refuse(*entry.Properties["cells"].Items.Schema, "executor_config", "object", "kubernetes")
	forbidOtherNamespaces(entry.Properties["executor_config"])
}

// walkTables calls visit for each table under s, s included.
func walkTables(s schema, visit func(table schema)) {
	if s.Items != nil {
		s = *s.Items.Schema
	}
	for _, key := range s.Properties {
		walkTables(key, visit)
	}
	visit(s)
}

func dropDescriptions(s schema) {
	walkTables(s, func(table schema) {
		for name, key := range table.Properties {
			key.Description = ""
			if key.Items != nil {
				key.Items.Schema.Description = ""
			}
			table.Properties[name] = key
		}
	})
}
