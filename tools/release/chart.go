package main

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
)

const operatorNamespace = "berth-operator"

// writeChart writes the packaged chart, and the operator's manifests, which are rendered from it.
func (r *release) writeChart() error {
	files, err := readTree(r.path("deploy/charts"), "berth")
	if err != nil {
		return err
	}
	archive, err := files.tarGzip(r.time)
	if err != nil {
		return err
	}
	packaged, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return fmt.Errorf("the chart: %w", err)
	}
	if about := packaged.Metadata; about.Version != r.version || about.AppVersion != r.version {
		return fmt.Errorf("the release is %s, but Chart.yaml has version %s and appVersion %s", r.version, about.Version, about.AppVersion)
	}
	manifests, err := operatorManifests(packaged, r.image)
	if err != nil {
		return fmt.Errorf("rendering the operator: %w", err)
	}
	if err := r.write(r.chartFile(), archive); err != nil {
		return err
	}
	return r.write("berth-"+r.version+"-operator.yaml", manifests)
}

// operatorManifests returns a namespace, and what `helm template` gives for the operator in it.
func operatorManifests(packaged *chart.Chart, image string) ([]byte, error) {
	overrides := map[string]any{
		"image":    map[string]any{"image": image},
		"operator": map[string]any{"enabled": true},
	}
	options := common.ReleaseOptions{Name: "berth", Namespace: operatorNamespace, Revision: 1, IsInstall: true}
	values, err := util.ToRenderValues(packaged, overrides, options, common.DefaultCapabilities)
	if err != nil {
		return nil, err
	}
	rendered, err := engine.Render(packaged, values)
	if err != nil {
		return nil, err
	}
	manifests := fmt.Appendf(nil, "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: %s\n", operatorNamespace)
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		if !strings.HasSuffix(name, ".yaml") {
			continue
		}
		for document := range strings.SplitSeq("\n"+rendered[name]+"\n", "\n---\n") {
			if document = strings.TrimSpace(document); document != "" {
				manifests = fmt.Appendf(manifests, "---\n%s\n", document)
			}
		}
	}
	return manifests, nil
}
