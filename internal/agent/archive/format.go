package archive

import (
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
)

// A Format is a kind of archive, named as in a job's payload.
type Format string

// The formats. Gzip and Raw are for reports, and hold regular files only.
const (
	Zip     Format = "zip"
	Gzip    Format = "gzip" // one gzip member for each file
	Raw     Format = "raw"  // a single file as it is
	ZipZstd Format = "zipzstd"
	TarZstd Format = "tarzstd"
)

// A Level trades time for size. An empty or unknown one means Default.
type Level string

// The levels. With Zip and Gzip, Fastest does not compress at all.
const (
	Fastest Level = "fastest"
	Fast    Level = "fast"
	Default Level = "default"
	Slow    Level = "slow"
	Slowest Level = "slowest"
)

const (
	zstdWindow    = 256 << 10 // for writing: small, since each core holds several times as much
	maxZstdWindow = 128 << 20 // for reading: what the zstd tool accepts by default
)

func (l Level) deflate() int {
	switch l {
	case Fastest:
		return flate.NoCompression
	case Fast:
		return flate.BestSpeed
	case Slow:
		return 7
	case Slowest:
		return flate.BestCompression
	default:
		return flate.DefaultCompression
	}
}

func (l Level) zstd() zstd.EncoderLevel {
	switch l {
	case Slow:
		return zstd.SpeedBetterCompression
	case Slowest:
		return zstd.SpeedBestCompression
	default: // already smaller than deflate's default
		return zstd.SpeedFastest
	}
}

func newZstdEncoder(l Level, concurrency int) (*zstd.Encoder, error) {
	return zstd.NewWriter(nil, zstd.WithEncoderLevel(l.zstd()), zstd.WithWindowSize(zstdWindow),
		zstd.WithEncoderConcurrency(concurrency), zstd.WithConcurrentBlocks(true), zstd.WithZeroFrames(true))
}

func newZstdDecoder() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(min(workers(), 2)), zstd.WithDecoderMaxWindow(maxZstdWindow))
}
