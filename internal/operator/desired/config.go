package desired

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/berth-ci/berth/api/v1beta2"
	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/pause"
	"github.com/berth-ci/berth/internal/textfile"
)

// The keys of the owner's Secret, which the managers have as files in ConfigFolder.
const (
	ConfigFolder = "/etc/gitlab-runner"
	KeyConfig    = "config.toml"
	KeyCA        = "ca.crt"
	KeySystemID  = ".runner_system_id"
	KeyPauses    = pause.FileName
)

// Port is where managers serve their status.
const Port = 9090

// Inputs are what a config takes from other objects, and from GitLab.
type Inputs struct {
	CA string
	// TokensObtained says when the operator got each token that it renews.
	TokensObtained map[string]time.Time
	// Tokens and CacheKeys are by entry. An entry without a token is left out.
	Tokens    map[string]string
	CacheKeys map[string]CacheKeys
	// Pauses is what PausesFile has returned.
	Pauses []byte
}

// CacheKeys is the data of the Secret that cache_secret_name names.
type CacheKeys map[string][]byte

// cacheKeyPaths maps the keys of such a Secret, which are those of gitlab-runner's chart, to their tables and keys.
var cacheKeyPaths = map[string][2]string{
	"accesskey":          {"s3", "AccessKey"},
	"secretkey":          {"s3", "SecretKey"},
	"gcs-access-id":      {"gcs", "AccessID"},
	"gcs-private-key":    {"gcs", "PrivateKey"},
	"azure-account-name": {"azure", "AccountName"},
	"azure-account-key":  {"azure", "AccountKey"},
}

// CacheKeysWith returns each key that a cache of that type takes from its Secret, all with one value. It returns nil for an unknown type.
func CacheKeysWith(cacheType string, value []byte) CacheKeys {
	keys := CacheKeys{}
	for key, path := range cacheKeyPaths {
		if path[0] == cacheType {
			keys[key] = value
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return keys
}

// file is the config.toml that the operator writes. It has no agent_image: that is a variable of the pod,
// so that it matches each manager's own release.
type file struct {
	Concurrent    int         `toml:"concurrent"`
	CheckInterval int         `toml:"check_interval,omitempty"`
	ListenAddress string      `toml:"listen_address"`
	LogLevel      string      `toml:"log_level,omitempty"`
	LogFormat     string      `toml:"log_format,omitempty"`
	SentryDSN     string      `toml:"sentry_dsn,omitempty"`
	Runners       []fileEntry `toml:"runners,omitempty"`

	SessionServer config.SessionServer `toml:"session_server,omitempty"`
}

type fileEntry struct {
	Name               string   `toml:"name"`
	URL                string   `toml:"url"`
	Token              string   `toml:"token"`
	CAFile             string   `toml:"tls-ca-file,omitempty"`
	Executor           string   `toml:"executor"`
	Limit              int      `toml:"limit,omitempty"`
	RequestConcurrency int      `toml:"request_concurrency,omitempty"`
	OutputLimit        int      `toml:"output_limit,omitempty"`
	Environment        []string `toml:"environment,omitempty"`
	CellPolicy         string   `toml:"cell_policy,omitempty"`
	Cache              table    `toml:"cache,omitempty"`
	Kubernetes         table    `toml:"kubernetes"`
	Cells              []table  `toml:"cells,omitempty"`
	// TokenObtainedAt reaches a metric, by which an alert tells a late renewal from one that is not due yet.
	TokenObtainedAt time.Time `toml:"token_obtained_at,omitempty"`
}

// GitLab returns the address of the owner's GitLab.
func (o Owner) GitLab() string { return cmp.Or(o.URL, "https://gitlab.com/") }

// Config returns the managers' config.toml.
func (o Owner) Config(in Inputs) ([]byte, error) {
	f := file{
		Concurrent:    max(o.Concurrent, 1),
		CheckInterval: o.CheckInterval,
		ListenAddress: fmt.Sprint(":", Port),
		LogLevel:      o.LogLevel,
		LogFormat:     o.LogFormat,
		SentryDSN:     o.SentryDSN,
		SessionServer: o.sessionServer(),
	}
	for _, entry := range o.Entries {
		if in.Tokens[entry.Name] == "" {
			continue
		}
		written, err := o.entry(entry, in)
		if err != nil {
			return nil, Problemf(v1beta2.ReasonInvalidSpec, "%s%v", o.MessagePrefix(entry.Name), err)
		}
		f.Runners = append(f.Runners, written)
	}
	text, err := toml.Marshal(f)
	if in.CA != "" { // a manager reloads only when this file changes
		text = fmt.Appendf(text, "\n# %s is %s\n", KeyCA, config.Checksum([]byte(in.CA)))
	}
	if in.Pauses != nil { // and a new checksum has the kubelet deliver the Secret at once
		text = fmt.Appendf(text, "\n# %s is %s\n", KeyPauses, config.Checksum(in.Pauses))
	}
	return text, err
}

// MessagePrefix returns "entry NAME: " for a MultiRunner, and "" for a Runner.
func (o Owner) MessagePrefix(entry string) string {
	if o.Kind == Runner {
		return ""
	}
	return "entry " + entry + ": "
}

func (o Owner) entry(entry v1beta2.NamedEntry, in Inputs) (e fileEntry, err error) {
	e = fileEntry{
		Name:               entry.Name,
		URL:                o.GitLab(),
		Token:              in.Tokens[entry.Name],
		Executor:           config.ExecutorKubernetes,
		Limit:              entry.Limit,
		RequestConcurrency: entry.RequestConcurrency,
		OutputLimit:        entry.OutputLimit,
		Environment:        entry.Environment,
		CellPolicy:         entry.CellPolicy,
		TokenObtainedAt:    in.TokensObtained[entry.Name],
	}
	if in.CA != "" {
		e.CAFile = ConfigFolder + "/" + KeyCA
	}
	if e.Kubernetes, err = readTable(entry.ExecutorConfig); err != nil {
		return e, fmt.Errorf("executor_config: %w", err)
	}
	if namespace, _ := e.Kubernetes["namespace"].(string); namespace == "" {
		e.Kubernetes["namespace"] = o.Namespace
	}
	if e.Cache, err = readTable(entry.Cache); err != nil {
		return e, fmt.Errorf("cache: %w", err)
	}
	for i := range entry.Cells {
		cell, err := readTable(&entry.Cells[i])
		if err != nil {
			return e, fmt.Errorf("cells: %w", err)
		}
		e.Cells = append(e.Cells, cell)
	}
	return e, addCacheKeys(e.Cache, in.CacheKeys[entry.Name])
}

// addCacheKeys copies a bucket's keys from their Secret into the cache table.
func addCacheKeys(cache table, keys CacheKeys) error {
	added := false
	for key, path := range cacheKeyPaths {
		if value := SecretText(keys[key]); value != "" {
			cache.subtable(path[0])[path[1]] = value
			added = true
		}
	}
	if keys != nil && !added {
		return errors.New("the Secret in cache_secret_name has none of the keys accesskey, secretkey, gcs-access-id, gcs-private-key, azure-account-name and azure-account-key")
	}
	return nil
}

// SecretText returns a Secret's value without a byte order mark or surrounding space, since it often comes from a saved file.
func SecretText(value []byte) string { return strings.TrimSpace(string(textfile.Decode(value))) }
