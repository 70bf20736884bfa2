// Mkimage builds a one-layer container image from programs on this host, with no registry.
// The archive loads with `ctr images import` and with `docker load`.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
)

const usage = `usage: mkimage OUT.tar NAME:TAG [--busybox] [--bin PROGRAM]... [--copy SRC:DEST]...
               [--entrypoint JSON] [--cmd JSON] [--user USER]`

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 2 {
		return errors.New(usage)
	}
	out, name := args[0], args[1]
	files := newLayer()
	process := processConfig{Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin"}}

	flags := flag.NewFlagSet("mkimage", flag.ContinueOnError)
	busybox := flags.Bool("busybox", false, "add busybox, and its applets where no other file has the name")
	flags.Func("bin", "add a `PROGRAM` of /usr/bin or /bin, with its libraries", files.addProgram)
	flags.Func("copy", "add a file, with its libraries, as `SRC:DEST`", func(pair string) error {
		source, dest, _ := strings.Cut(pair, ":")
		if dest == "" {
			return errors.New("want SRC:DEST")
		}
		return files.copy(source, dest)
	})
	flags.Func("entrypoint", "the entrypoint, as a `JSON` list", jsonList(&process.Entrypoint))
	flags.Func("cmd", "the default command, as a `JSON` list", jsonList(&process.Cmd))
	flags.StringVar(&process.User, "user", "", "the default `USER`")
	if err := flags.Parse(args[2:]); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q\n%s", flags.Arg(0), usage)
	}
	if *busybox {
		if err := files.addBusybox(); err != nil {
			return err
		}
	}

	archive, err := imageArchive(name, process, files)
	if err != nil {
		return err
	}
	return os.WriteFile(out, archive, 0o644)
}

func jsonList(list *[]string) func(string) error {
	return func(text string) error { return json.Unmarshal([]byte(text), list) }
}
