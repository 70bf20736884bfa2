package check

import (
	"fmt"
	"os"

	"github.com/berth-ci/berth/internal/config"
)

// DrillInput is what a file gives a drill to run.
type DrillInput struct {
	// Configs has one element, except for YAML. Where a file does not settle the namespace of pods, that is empty.
	Configs []*config.Config
	// Findings are the warnings and notes.
	Findings config.Findings
	// IsYAML is true for Helm values and manifests, which `berth run` does not take.
	IsYAML bool
}

// ReadForDrill reads any file that ReadFile does, and fails if that has errors.
func ReadForDrill(path string) (DrillInput, error) {
	data, err := config.Read(path)
	if err != nil {
		return DrillInput{}, err
	}
	report := yamlFile(path, data)
	if report == nil {
		cfg, findings, err := config.Examine(path, data, config.ExamineOptions{Purpose: config.ForDrill}).Result()
		return DrillInput{Configs: []*config.Config{cfg}, Findings: findings}, err
	}
	if err := report.errorIfInvalid(); err != nil {
		return DrillInput{}, err
	}
	for _, e := range report.entries() {
		if err := e.dropUnknownSettings(report.manifests[e.Review]); err != nil {
			return DrillInput{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	input := DrillInput{Findings: report.Findings(), IsYAML: true}
	for _, review := range report.reviews {
		// Checking Helm values may assume an image that the chart would supply. A drill would pull it.
		if image := &review.Config.AgentImage; report.manifests[review] == nil && (!review.IsSet(image) || !review.IsUsable(image)) {
			*image = os.Getenv(config.AgentImageVariable)
		}
		input.Configs = append(input.Configs, review.Config)
	}
	return input, nil
}

// dropUnknownSettings clears or rejects the settings that only Helm, kubectl or a Secret can supply. Their defaults could
// send the drill to another cluster, namespace or account. The manifest is nil for Helm values.
func (e entry) dropUnknownSettings(from *manifest) error {
	if cache := &e.runner.Cache; cache.HasBucket() && !e.IsUsable(cache) {
		e.AddAt(e.runner, "runners.cache", config.SeverityWarning, CodeNotChecked, "the drill runs without the bucket, since not all of its settings and keys are in this file")
		cache.Type = ""
	}
	if !e.runner.InCluster() {
		return nil
	}
	k := &e.runner.Kubernetes
	if !e.IsUsable(&k.Host) || !e.IsUsable(&k.Kubeconfig) || !e.IsUsable(&k.Context) {
		return fmt.Errorf("only Helm can tell which cluster %q uses; render the chart, and drill the config that comes out", e.runner.Title())
	}
	isLeftToKubectl := from != nil && from.Namespace == "" && k.Namespace == "default"
	if isLeftToKubectl || !e.IsSet(&k.Namespace) || !e.IsUsable(&k.Namespace) {
		k.Namespace = ""
	}
	if !e.IsUsable(k) {
		e.AddAt(e.runner, kubernetesTable, config.SeverityWarning, CodeNotChecked, "the drill leaves out the values that only Helm can fill in")
	}
	return nil
}
