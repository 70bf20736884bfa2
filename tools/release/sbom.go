package main

import (
	"bytes"
	"cmp"
	"debug/buildinfo"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/CycloneDX/cyclonedx-go"
)

// writeSBOM lists the Go modules that are linked into any program, and the image's Debian packages.
func (r *release) writeSBOM() error {
	components := map[string]cyclonedx.Component{}
	add := func(component cyclonedx.Component) {
		component.BOMRef = component.PackageURL
		components[component.BOMRef] = component
	}
	for _, program := range slices.Concat(slices.Collect(maps.Values(r.programs.berth)), slices.Collect(maps.Values(r.programs.agent))) {
		info, err := buildinfo.Read(bytes.NewReader(program))
		if err != nil {
			return err
		}
		add(goComponent("stdlib", strings.TrimPrefix(info.GoVersion, "go")))
		for _, dependency := range info.Deps {
			linked := cmp.Or(dependency.Replace, dependency)
			add(goComponent(linked.Path, linked.Version))
		}
	}
	locked, err := readLock(r.path(lockPath))
	if err != nil {
		return err
	}
	for _, target := range r.linuxPlatforms() {
		for _, each := range locked.Packages[target.architecture] {
			add(debianComponent(each))
		}
	}

	berth := goComponent(module, "v"+r.version)
	berth.Type = cyclonedx.ComponentTypeApplication
	listed := []cyclonedx.Component{{Type: cyclonedx.ComponentTypeOS, Name: "debian", Version: debianVersion}}
	for _, reference := range slices.Sorted(maps.Keys(components)) {
		listed = append(listed, components[reference])
	}
	bom := cyclonedx.NewBOM()
	bom.Metadata = &cyclonedx.Metadata{Timestamp: r.time.Format(time.RFC3339), Component: &berth}
	bom.Components = &listed

	var encoded bytes.Buffer
	encoder := cyclonedx.NewBOMEncoder(&encoded, cyclonedx.BOMFileFormatJSON).SetPretty(true).SetEscapeHTML(false)
	if err := encoder.EncodeVersion(bom, cyclonedx.SpecVersion1_5); err != nil {
		return err
	}
	return r.write("berth-"+r.version+"-sbom.cdx.json", encoded.Bytes())
}

func goComponent(path, version string) cyclonedx.Component {
	return cyclonedx.Component{
		Type:       cyclonedx.ComponentTypeLibrary,
		Name:       path,
		Version:    version,
		PackageURL: "pkg:golang/" + path + "@" + url.QueryEscape(version),
	}
}

func debianComponent(p debianPackage) cyclonedx.Component {
	qualifiers := url.Values{"arch": {p.Architecture}, "distro": {"debian-" + debianVersion}, "upstream": {p.Source}}
	return cyclonedx.Component{
		Type:       cyclonedx.ComponentTypeLibrary,
		Name:       p.Name,
		Version:    p.Version,
		PackageURL: fmt.Sprintf("pkg:deb/debian/%s@%s?%s", url.QueryEscape(p.Name), url.QueryEscape(p.Version), qualifiers.Encode()),
		Hashes:     &[]cyclonedx.Hash{{Algorithm: cyclonedx.HashAlgoSHA256, Value: p.SHA256}},
	}
}
