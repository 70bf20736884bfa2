package config

import (
	"regexp"
	"strings"

	"github.com/berth-ci/berth/internal/version"
)

// ownTag matches an image whose tag is only Berth's release or revision. Those of gitlab-runner's helper have a "v" or an architecture too.
var ownTag = regexp.MustCompile(`^([^$]+):\$\{?CI_RUNNER_(VERSION|REVISION)\}?$`)

// resolveHelperImage fills in a tag that matches ownTag. It drops any other helper_image that has a variable,
// since no registry has the image that it would name.
func (l *loader) resolveHelperImage(image *string) {
	match := ownTag.FindStringSubmatch(*image)
	switch {
	case !strings.Contains(*image, "$"):
	case match == nil || strings.Contains(match[1], "gitlab-runner"):
		l.warn(image, CodeNoEffect, "is ignored, since its variables would not give a tag of gitlab-runner's helper here. The helper runs agent_image: remove this key")
		*image = ""
	case match[2] == "VERSION":
		*image = match[1] + ":" + version.Release
	default:
		*image = match[1] + ":" + version.Revision()
	}
}
