package docker

import (
	"fmt"

	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/jsonstream"
)

// pullProgress tracks the layers that a pull has to fetch, by their ids.
type pullProgress map[string]layerProgress

type layerProgress struct {
	fetched, size int64
	unpacked      bool
}

func (p pullProgress) update(message jsonstream.Message) {
	layer := p[message.ID]
	switch message.Status {
	case "Pulling fs layer":
	case "Downloading":
		if message.Progress != nil {
			layer.fetched = message.Progress.Current
			layer.size = message.Progress.Total
		}
	case "Download complete", "Pull complete":
		layer.fetched = max(layer.fetched, layer.size)
		layer.unpacked = message.Status == "Pull complete"
	default:
		return
	}
	p[message.ID] = layer
}

func (p pullProgress) String() string {
	var (
		fetched  int64
		unpacked int
	)
	for _, layer := range p {
		fetched += layer.fetched
		if layer.unpacked {
			unpacked++
		}
	}
	return fmt.Sprintf("%s downloaded, %d of %d layers unpacked", units.HumanSize(float64(fetched)), unpacked, len(p))
}
