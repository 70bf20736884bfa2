// Command schemagen writes the chart's schema, and the tables behind its notes, into the chart's folder.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/berth-ci/berth/internal/helmvalues"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: schemagen CHART")
	}
	files, err := helmvalues.ChartFiles()
	if err != nil {
		log.Fatal(err)
	}
	for path, contents := range files {
		if err := os.WriteFile(filepath.Join(os.Args[1], path), contents, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
