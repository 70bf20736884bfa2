package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"github.com/berth-ci/berth/internal/config"
	"github.com/berth-ci/berth/internal/textfile"
)

// logger returns a logger set up by the flags, then by cfg, which may be nil.
// It also gets what libraries log: client-go by way of klog, and net/http by way of package log.
func (g *globals) logger(cfg *config.Config) *slog.Logger {
	if cfg == nil {
		cfg = &config.Config{}
	}
	g.setLevel(cfg)
	g.fileLogFormat = cfg.LogFormat
	log := slog.New(newLogHandler(g.stderr, g.format(), &g.level))
	klog.SetSlogLogger(log)
	slog.SetDefault(log)
	slog.SetLogLoggerLevel(slog.LevelWarn)
	return log
}

// managerLogger is logger for a manager. With JSON logs, it also takes all that is written to standard error until stop is called.
func (g *globals) managerLogger(cfg *config.Config) (log *slog.Logger, stop func(), err error) {
	log = g.logger(cfg)
	if g.format() != logFormatJSON {
		return log, func() {}, nil
	}
	stop, err = logStderr(log)
	return log, stop, err
}

// setLevel moves every logger to the level of the flags, or else of cfg.
func (g *globals) setLevel(cfg *config.Config) {
	level, _ := config.ParseLogLevel(cmp.Or(g.logLevel, cfg.LogLevel))
	if g.debug {
		level = slog.LevelDebug
	}
	g.level.Set(level)
}

// format returns the log format. It reads LOG_FORMAT itself, since a command line that cannot be parsed fails before variables are applied.
func (g *globals) format() string {
	return cmp.Or(g.logFormat, os.Getenv("LOG_FORMAT"), g.fileLogFormat)
}

var asksForJSON = regexp.MustCompile(`(?m)^\s*log_format\s*=\s*["']json["']`)

// useLogFormatOf takes the log format from the text of a config that did not load, and may not even be TOML.
func (g *globals) useLogFormatOf(text []byte) {
	if asksForJSON.Match(textfile.Decode(text)) {
		g.fileLogFormat = logFormatJSON
	}
}

// reportFailure prints why a command has failed. With JSON logs that is a record, or one for each error of a config.
func (g *globals) reportFailure(err error) {
	if g.format() != logFormatJSON {
		fmt.Fprintln(g.stderr, "berth:", err)
		return
	}
	log := slog.New(newLogHandler(g.stderr, logFormatJSON, slog.LevelError))
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok && invalid.Error() == err.Error() {
		logFindings(log, invalid.Findings)
		return
	}
	log.Error(err.Error())
}

func logFindings(log *slog.Logger, findings config.Findings) {
	for _, finding := range findings {
		level := slog.LevelWarn
		switch finding.Severity {
		case config.SeverityInfo:
			level = slog.LevelInfo
		case config.SeverityError:
			level = slog.LevelError
		}
		log.Log(context.Background(), level, finding.String(), "code", finding.Code)
	}
}

// logStderr turns each line that is written to os.Stderr into a record, until stop is called.
// Libraries give that file to the programs that they run, such as a kubeconfig's credential plugin.
func logStderr(log *slog.Logger) (stop func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	original := os.Stderr
	done := make(chan struct{})
	os.Stderr = writer
	go func() {
		defer close(done)
		const longestLine = 64 << 10 // a longer one becomes several records
		lines := bufio.NewReaderSize(reader, longestLine)
		for {
			line, _, err := lines.ReadLine()
			if err != nil {
				return
			}
			if text := strings.TrimSpace(string(line)); text != "" {
				log.Warn(text, "stream", "stderr")
			}
		}
	}()
	return func() {
		os.Stderr = original
		_ = writer.Close()
		_ = reader.SetReadDeadline(time.Now().Add(time.Second)) // such a program may still have the pipe open
		<-done
		_ = reader.Close()
	}, nil
}
