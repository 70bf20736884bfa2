package secretstest

import (
	"fmt"
	"net/http"
)

// keyVaultResource stands for https://vault.azure.net: it is the domain above the vault, whose host here is 127.0.0.1.
const keyVaultResource = "https://0.0.1"

// Azure returns the `secrets:` provider for a secret there, as GitLab sends it. The job needs the variable ID_TOKEN.
func (c *Clouds) Azure(name, version string) string {
	return fmt.Sprintf(`"azure_key_vault": {"name": %q, "version": %q,
		"server": {"url": "%s/", "tenant_id": "tenant", "client_id": "application", "jwt": "$ID_TOKEN"}}`, name, version, c.URL)
}

func (c *Clouds) grantAtEntra(w http.ResponseWriter, r *http.Request) {
	if r.PathValue("tenant") != "tenant" {
		answer(w, http.StatusBadRequest, object{"error": "invalid_request", "error_description": "AADSTS90002: Tenant not found."})
		return
	}
	c.grant(w, r, "client_assertion", map[string]string{
		"grant_type":            "client_credentials",
		"client_id":             "application",
		"scope":                 keyVaultResource + "/.default",
		"client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
	})
}

func (c *Clouds) getFromKeyVault(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code, message string) {
		answer(w, status, object{"error": object{"code": code, "message": message}})
	}
	name := r.PathValue("name")
	number, value := c.find(name, r.PathValue("version"), "")
	switch {
	case !isAuthorized(r):
		refuse(http.StatusUnauthorized, "Unauthorized", "AKV10000: Request is missing a Bearer or PoP token.")
	case r.URL.Query().Get("api-version") == "":
		refuse(http.StatusBadRequest, "BadParameter", "api-version must be specified")
	case name == "forbidden":
		refuse(http.StatusForbidden, "Forbidden", "Caller is not authorized to perform action on resource.")
	case number == 0:
		refuse(http.StatusNotFound, "SecretNotFound", "Secret not found: "+name)
	default:
		answer(w, http.StatusOK, object{"value": value, "id": fmt.Sprintf("%s/secrets/%s/%d", c.URL, name, number), "attributes": object{"enabled": true}})
	}
}
