package bucket

import (
	"cmp"
	"context"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"

	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/berth-ci/berth/internal/textfile"
)

const googleScope = "https://www.googleapis.com/auth/cloud-platform"

// serviceAccount is the account that signs. It has a private key, or else tokens with which IAM signs for it.
type serviceAccount struct {
	email  string
	key    *rsa.PrivateKey
	tokens oauth2.TokenSource
}

// googleFile holds the fields of a credentials file, of any type, that identify the signing account.
type googleFile struct {
	Type             google.CredentialsType `json:"type"`
	Email            string                 `json:"client_email"`
	Key              string                 `json:"private_key"`
	ImpersonationURL string                 `json:"service_account_impersonation_url"`
}

// findAccount reads CredentialsFile, or else PrivateKey, or else Google's default credentials. Only the last can make a call.
func (g *gcs) findAccount(ctx context.Context) (serviceAccount, error) {
	// Tokens are fetched long after this call, and with no deadline but the client's.
	forTokens := context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, &http.Client{Transport: g.client.Transport, Timeout: lookupTimeout})
	if g.settings.CredentialsFile != "" {
		text, err := os.ReadFile(g.settings.CredentialsFile)
		if err != nil {
			return serviceAccount{}, err
		}
		return g.accountInFile(forTokens, textfile.Decode(text))
	}
	if g.settings.PrivateKey != "" {
		return accountWithKey(g.settings.AccessID, g.settings.PrivateKey)
	}
	found, err := google.FindDefaultCredentials(forTokens, googleScope)
	if err != nil {
		return serviceAccount{}, err
	}
	if found.JSON != nil {
		return g.accountInFile(forTokens, found.JSON)
	}
	email := g.settings.AccessID
	if email == "" {
		if email, err = metadata.EmailWithContext(ctx, "default"); err != nil {
			return serviceAccount{}, err
		}
		// On GKE, a pod that is linked to no service account is given the name of its identity pool.
		if !strings.Contains(email, "@") {
			return serviceAccount{}, errNoSigner
		}
	}
	return serviceAccount{email: email, tokens: found.TokenSource}, nil
}

var errNoSigner = errors.New("the credentials name no service account: set AccessID to the one that signs")

func (g *gcs) accountInFile(forTokens context.Context, text []byte) (serviceAccount, error) {
	file := googleFile{Email: g.settings.AccessID, Key: g.settings.PrivateKey}
	if json.Unmarshal(text, &file) != nil {
		return serviceAccount{}, errors.New("the credentials file is not JSON")
	}
	if file.Key != "" || file.Type == google.ServiceAccount {
		return accountWithKey(file.Email, file.Key)
	}
	// The file is the administrator's own, so it may be of any type.
	found, err := google.CredentialsFromJSONWithType(forTokens, text, file.Type, googleScope)
	if err != nil {
		return serviceAccount{}, fmt.Errorf("the credentials file: %w", err)
	}
	email := cmp.Or(file.Email, impersonated(file.ImpersonationURL))
	if email == "" {
		return serviceAccount{}, errNoSigner
	}
	return serviceAccount{email: email, tokens: found.TokenSource}, nil
}

// impersonated returns the account in a URL that ends in /serviceAccounts/ACCOUNT:generateAccessToken.
func impersonated(address string) string {
	if email, ok := strings.CutSuffix(path.Base(address), ":generateAccessToken"); ok {
		return email
	}
	return ""
}

func accountWithKey(email, text string) (serviceAccount, error) {
	key, err := parseKey(text)
	if err == nil && email == "" {
		err = errNoSigner
	}
	return serviceAccount{email: email, key: key}, err
}

func parseKey(text string) (*rsa.PrivateKey, error) {
	// A key that was copied out of its JSON file may still have its line breaks spelt out.
	if block, _ := pem.Decode([]byte(strings.ReplaceAll(text, `\n`, "\n"))); block != nil {
		if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
			return key, nil
		}
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if key, ok := parsed.(*rsa.PrivateKey); ok {
			return key, nil
		}
	}
	return nil, errors.New("the service account's private key is missing, or is not an RSA key in PEM")
}
