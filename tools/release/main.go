// Release builds the files of a release, and pushes its image and chart. The Makefile runs it from the repository's root.
//
// It is a module of its own, so that the product does not depend on nfpm or Helm. See docs/releasing.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"time"
)

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		log.Fatal("release: ", err)
	}
}

func run(ctx context.Context, args []string) error {
	const usage = "usage: release build|publish|lock [FLAG...]"
	if len(args) == 0 {
		return errors.New(usage)
	}
	r := release{source: "."}
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	flags.StringVar(&r.version, "version", "", "the release's number")
	flags.StringVar(&r.folder, "folder", "dist", "where the release's files are")
	flags.StringVar(&r.image, "image", "", "the image's repository, with no tag")

	switch args[0] {
	case "build":
		flags.StringVar(&r.revision, "revision", "", "the commit")
		seconds := flags.Int64("time", 0, "the time of every file, in Unix seconds")
		platforms := flags.String("platforms", "linux-amd64", "the platforms, with spaces between them")
		only := flags.String("only", "", "build only the archives, or only the image")
		_ = flags.Parse(args[1:]) // it exits on an error
		r.time = time.Unix(*seconds, 0).UTC()
		var err error
		if r.platforms, err = parsePlatforms(strings.Fields(*platforms)); err != nil {
			return err
		}
		return r.build(ctx, *only)
	case "publish":
		chart := flags.String("chart", "", "the chart's repository; with none, only the image is pushed")
		plainHTTP := flags.Bool("plain-http", false, "the registry has no TLS")
		_ = flags.Parse(args[1:]) // as above
		return r.publish(ctx, *chart, *plainHTTP)
	case "lock":
		return updateLock(ctx, r.path(lockPath))
	}
	return fmt.Errorf("there is no command %q; %s", args[0], usage)
}
