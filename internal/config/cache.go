package config

import "strings"

// Cache is [runners.cache].
type Cache struct {
	// Type is "s3". Empty keeps caches in cache_dir.
	Type string `toml:"Type"`
	// Path is put before every object's name.
	Path string `toml:"Path"`
	// Shared lets all runners use the same objects.
	Shared bool `toml:"Shared"`
	// MaxUploadedArchiveSize is the largest archive that is uploaded, in bytes. 0 is no limit.
	MaxUploadedArchiveSize int64 `toml:"MaxUploadedArchiveSize"`
	S3                     S3    `toml:"s3"`
}

// S3 is [runners.cache.s3].
type S3 struct {
	// ServerAddress is "host:port". Empty means Amazon's.
	ServerAddress string `toml:"ServerAddress"`
	// AuthenticationType is "access-key" or "iam". Empty picks "access-key" when both keys are set.
	AuthenticationType string `toml:"AuthenticationType"`
	AccessKey          string `toml:"AccessKey"`
	SecretKey          string `toml:"SecretKey"`
	SessionToken       string `toml:"SessionToken"`
	BucketName         string `toml:"BucketName"`
	// BucketLocation is the region. Empty asks the server.
	BucketLocation string `toml:"BucketLocation"`
	// Insecure uses HTTP.
	Insecure bool `toml:"Insecure"`
	// PathStyle puts the bucket in the path rather than the host name. Unset decides by ServerAddress.
	PathStyle *bool `toml:"PathStyle"`
	// DualStack uses Amazon's IPv4 and IPv6 endpoints. Unset means yes.
	DualStack *bool `toml:"DualStack"`
	// Accelerate uses Amazon's transfer acceleration.
	Accelerate bool `toml:"Accelerate"`
	// ServerSideEncryption is "S3", "KMS" or "DSSE-KMS".
	ServerSideEncryption      string `toml:"ServerSideEncryption"`
	ServerSideEncryptionKeyID string `toml:"ServerSideEncryptionKeyID"`
}

// checkCache also clears a Type that Berth has no backend for, and gives the S3 choices their one spelling.
func (l *loader) checkCache(c *Cache, want completeness) {
	notNegative(l, &c.MaxUploadedArchiveSize)
	switch c.Type {
	case "s3":
		l.checkS3(&c.S3, want)
	case "":
		const problem = `has no effect without Type, so jobs run with no shared cache; set Type = "s3" in [runners.cache], and name a bucket in [runners.cache.s3]`
		switch bucket, table := l.places[&c.S3], l.places[c]; {
		case l.isSet(&c.Type) && !l.places[&c.Type].set: // it could not be read
		case bucket.set && !bucket.node.isZero():
			l.warn(&c.S3, CodeNoEffect, problem)
		case table.set && (c.Path != "" || c.Shared || c.MaxUploadedArchiveSize > 0):
			l.warn(c, CodeNoEffect, problem)
		}
	default:
		l.warn(&c.Type, CodeUnsupported, `Berth has no %.40q cache, so jobs run with no shared cache; write "s3", which works with any store that speaks S3`, c.Type)
		c.Type = ""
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
func (c Cache) HasBucket() bool { return c.Type == "s3" }
