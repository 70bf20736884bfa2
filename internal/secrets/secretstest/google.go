package secretstest

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"strconv"
	"strings"
)

// Google returns the `secrets:` provider for a secret there, as GitLab sends it. The job needs the variable ID_TOKEN.
// The secrets are in project 1234, whose id is shared-project.
func Google(name, version string) string {
	return fmt.Sprintf(`"gcp_secret_manager": {"name": %q, "version": %q, "server": {"project_number": "1234", "jwt": "$ID_TOKEN",
		"workload_identity_federation_pool_id": "gitlab", "workload_identity_federation_provider_id": "ci"}}`, name, version)
}

func (c *Clouds) exchangeAtGoogle(w http.ResponseWriter, r *http.Request) {
	c.grant(w, r, "subject_token", map[string]string{
		"grant_type":           "urn:ietf:params:oauth:grant-type:token-exchange",
		"audience":             "//iam.googleapis.com/projects/1234/locations/global/workloadIdentityPools/gitlab/providers/ci",
		"scope":                "https://www.googleapis.com/auth/cloud-platform",
		"requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
		"subject_token_type":   "urn:ietf:params:oauth:token-type:id_token",
	})
}

func (c *Clouds) accessAtGoogle(w http.ResponseWriter, r *http.Request) {
	refuse := func(code int, status, message string) {
		answer(w, code, object{"error": object{"code": code, "status": status, "message": message}})
	}
	project, name := r.PathValue("project"), r.PathValue("name")
	version, isAccess := strings.CutSuffix(r.PathValue("call"), ":access")
	number, value := c.find(name, version, "latest")
	switch {
	case !isAuthorized(r):
		refuse(http.StatusUnauthorized, "UNAUTHENTICATED", "Request had invalid authentication credentials.")
	case name == "forbidden" || project != "1234" && project != "shared-project":
		refuse(http.StatusForbidden, "PERMISSION_DENIED", "Permission 'secretmanager.versions.access' denied.")
	case !isAccess || number == 0:
		refuse(http.StatusNotFound, "NOT_FOUND", "Secret not found or has no versions.")
	default:
		checksum := crc32.Checksum([]byte(value), crc32.MakeTable(crc32.Castagnoli))
		answer(w, http.StatusOK, object{
			"name":    fmt.Sprintf("projects/1234/secrets/%s/versions/%d", name, number),
			"payload": object{"data": []byte(value), "dataCrc32c": strconv.FormatUint(uint64(checksum), 10)},
		})
	}
}
