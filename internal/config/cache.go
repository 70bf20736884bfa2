package config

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
