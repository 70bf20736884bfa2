// Tables reads the figures that tests have recorded from its standard input, and prints them as Markdown.
package main

import (
	"fmt"
	"os"

	"github.com/berth-ci/berth/test/figure"
)

func main() {
	figures, err := figure.Read(os.Stdin)
	if err != nil {
		fmt.Fprintln(os.Stderr, "tables:", err)
		os.Exit(1)
	}
	fmt.Print(figure.Markdown(figures))
}
