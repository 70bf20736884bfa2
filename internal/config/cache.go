package config

import "strings"

// The kinds of bucket.
const (
	CacheS3    = "s3"
	CacheGCS   = "gcs"
	CacheAzure = "azure"
)

// Cache is [runners.cache].
type Cache struct {
	// Type is "s3", "gcs" or "azure". In their keys and account names, `${NAME}` is a variable of the manager's. Default: caches stay in cache_dir.
	Type string `toml:"Type"`
	// Path goes before every object's name. Default: none.
	Path string `toml:"Path"`
	// Shared lets all runners use the same objects. Default false.
	Shared bool `toml:"Shared"`
	// MaxUploadedArchiveSize is the largest archive that is uploaded, in bytes. Default: no limit.
	MaxUploadedArchiveSize int64 `toml:"MaxUploadedArchiveSize"`
	// Incremental saves only what has changed, beside the last whole archive. Every runner that shares the caches must have it. Default false.
	Incremental bool `toml:"Incremental"`
	// S3 names the bucket for Type = "s3".
	S3 S3 `toml:"s3"`
	// GCS names the bucket for Type = "gcs".
	GCS GCS `toml:"gcs"`
	// Azure names the container for Type = "azure".
	Azure Azure `toml:"azure"`
}

// GCS is [runners.cache.gcs].
type GCS struct {
	// BucketName is the bucket's name. Required.
	BucketName string `toml:"BucketName"`
	// CredentialsFile is a service account's key, or external or impersonated credentials, in JSON. Default: PrivateKey, or else Google's default credentials.
	CredentialsFile string `toml:"CredentialsFile"`
	// AccessID is the address of the service account that signs. Default: that of the credentials.
	AccessID string `toml:"AccessID"`
	// PrivateKey is that account's key in PEM. Default: none.
	PrivateKey string `toml:"PrivateKey"`
	// UniverseDomain is the domain of Google's APIs. Default "googleapis.com".
	UniverseDomain string `toml:"UniverseDomain"`
}

// Azure is [runners.cache.azure].
type Azure struct {
	// AccountName is the storage account. Required.
	AccountName string `toml:"AccountName"`
	// AccountKey signs for it. Default: the manager's own identity asks for a key.
	AccountKey string `toml:"AccountKey"`
	// ContainerName is the container's name. Required.
	ContainerName string `toml:"ContainerName"`
	// StorageDomain follows the account in the host name. Default "blob.core.windows.net".
	StorageDomain string `toml:"StorageDomain"`
}

// S3 is [runners.cache.s3].
type S3 struct {
	// ServerAddress is "host" or "host:port". Default: Amazon's.
	ServerAddress string `toml:"ServerAddress"`
	// AuthenticationType is "access-key" or "iam". Default: "access-key" if both keys are set.
	AuthenticationType string `toml:"AuthenticationType"`
	// AccessKey is the id of the key that signs. Keys stay in the manager: a job gets only signed URLs.
	AccessKey string `toml:"AccessKey"`
	// SecretKey is that key's secret.
	SecretKey string `toml:"SecretKey"`
	// SessionToken goes with temporary keys. Default: none.
	SessionToken string `toml:"SessionToken"`
	// RoleARN is a role that the manager assumes. A job then gets keys that can upload one object, which may be over 5 GB. Default: none.
	RoleARN string `toml:"RoleARN"`
	// UploadRoleARN is RoleARN for uploads only. Default: none.
	UploadRoleARN string `toml:"UploadRoleARN"`
	// BucketName is the bucket's name. Required.
	BucketName string `toml:"BucketName"`
	// BucketLocation is the region. Default: the server is asked.
	BucketLocation string `toml:"BucketLocation"`
	// Insecure uses HTTP. Default false.
	Insecure bool `toml:"Insecure"`
	// PathStyle puts the bucket in the path rather than the host name. Default: by ServerAddress.
	PathStyle *bool `toml:"PathStyle"`
	// DualStack uses Amazon's endpoints for IPv4 and IPv6, unless ServerAddress names another than s3.amazonaws.com. Default true.
	DualStack *bool `toml:"DualStack"`
	// Accelerate uses Amazon's transfer acceleration. Default false.
	Accelerate bool `toml:"Accelerate"`
	// ServerSideEncryption is "S3", "KMS" or "DSSE-KMS". Default: the bucket's own.
	ServerSideEncryption string `toml:"ServerSideEncryption"`
	// ServerSideEncryptionKeyID is the key for "KMS" and "DSSE-KMS". Default: the account's.
	ServerSideEncryptionKeyID string `toml:"ServerSideEncryptionKeyID"`
}

// checkCache validates [runners.cache]. It also clears a Type that Berth has no backend for, and normalizes the S3 choices.
func (l *loader) checkCache(c *Cache, want completeness) {
	notNegative(l, &c.MaxUploadedArchiveSize)
	l.expandBraces(&c.S3.AccessKey, &c.S3.SecretKey, &c.S3.SessionToken, &c.GCS.AccessID, &c.GCS.PrivateKey, &c.Azure.AccountName, &c.Azure.AccountKey)
	switch c.Type {
	case CacheS3:
		l.checkS3(&c.S3, want)
	case CacheGCS:
		if want == complete {
			l.required(&c.GCS.BucketName)
		}
	case CacheAzure:
		if want == complete {
			l.required(&c.Azure.AccountName, &c.Azure.ContainerName)
		}
	case "":
		l.checkUntypedCache(c)
	default:
		l.warn(&c.Type, CodeUnsupported, `Berth has no %.40q cache, so jobs run with no shared cache; write "s3", "gcs" or "azure"`, c.Type)
		c.Type = ""
	}
}

func (l *loader) checkUntypedCache(c *Cache) {
	const problem = `has no effect without Type, so jobs run with no shared cache; set Type = %[1]q in [runners.cache], and name a bucket in [runners.cache.%[1]s]`
	if l.isSet(&c.Type) && !l.locations[&c.Type].set { // it could not be read
		return
	}
	for _, table := range []location{l.locations[&c.S3], l.locations[&c.GCS], l.locations[&c.Azure]} {
		if table.set && !table.node.isZero() {
			l.report(table, SeverityWarning, CodeNoEffect, problem, strings.ToLower(table.node.name))
			return
		}
	}
	if l.locations[c].set && (c.Path != "" || c.Shared || c.MaxUploadedArchiveSize > 0) {
		l.warn(c, CodeNoEffect, problem, CacheS3)
	}
}

func (l *loader) checkS3(s *S3, want completeness) {
	if want == complete && s.BucketName == "" {
		l.fail(&s.BucketName, CodeMissing, `is required with Type = "s3"`)
	}
	if strings.ContainsAny(strings.TrimSuffix(s.ServerAddress, "/"), "/@ ") {
		l.fail(&s.ServerAddress, CodeInvalidValue, `must be "host" or "host:port"; for HTTP, set Insecure = true`)
	}
	s.ServerAddress = strings.TrimSuffix(s.ServerAddress, "/")

	s.AuthenticationType = strings.ToLower(s.AuthenticationType)
	l.oneOf(&s.AuthenticationType, "access-key", "iam")
	// A template leaves the keys to the variables of `register`.
	if want == complete && s.AuthenticationType == "access-key" && (s.AccessKey == "" || s.SecretKey == "") {
		l.fail(&s.AuthenticationType, CodeMissing, `"access-key" needs both AccessKey and SecretKey`)
	}

	s.ServerSideEncryption = strings.ToUpper(s.ServerSideEncryption)
	if name, ok := amazonEncryptionNames[s.ServerSideEncryption]; ok {
		s.ServerSideEncryption = name
	}
	l.oneOf(&s.ServerSideEncryption, "S3", "KMS", "DSSE-KMS")
}

var amazonEncryptionNames = map[string]string{"AES256": "S3", "AWS:KMS": "KMS", "AWS:KMS:DSSE": "DSSE-KMS"}

// HasBucket reports whether caches go to object storage.
func (c Cache) HasBucket() bool {
	return c.Type == CacheS3 || c.Type == CacheGCS || c.Type == CacheAzure
}

// BucketName returns the name of the bucket, or of Azure's container.
func (c Cache) BucketName() string {
	switch c.Type {
	case CacheGCS:
		return c.GCS.BucketName
	case CacheAzure:
		return c.Azure.ContainerName
	}
	return c.S3.BucketName
}
