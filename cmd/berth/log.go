package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const logFormatJSON = "json"

// newLogHandler writes one of config.LogFormats. Empty means "runner".
func newLogHandler(out io.Writer, format string, level slog.Leveler) slog.Handler {
	switch format {
	case logFormatJSON:
		return slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level, ReplaceAttr: jsonAttribute})
	case "text":
		return slog.NewTextHandler(out, &slog.HandlerOptions{Level: level, ReplaceAttr: upstreamLevelNames})
	}
	line := &logLine{out: out}
	return readableHandler{slog.NewTextHandler(&line.attributes, &slog.HandlerOptions{Level: level, ReplaceAttr: onlyAttributes}), line}
}

// jsonAttribute writes a duration in seconds, and says so in its key, as gitlab-runner's duration_s does.
func jsonAttribute(groups []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindDuration {
		return slog.Float64(attr.Key+"_s", attr.Value.Duration().Seconds())
	}
	return upstreamLevelNames(groups, attr)
}

// upstreamLevelNames spells levels as gitlab-runner does, so that existing log queries keep matching.
func upstreamLevelNames(_ []string, attr slog.Attr) slog.Attr {
	if level, ok := attr.Value.Any().(slog.Level); ok && attr.Key == slog.LevelKey {
		if level == slog.LevelWarn {
			return slog.String(attr.Key, "warning")
		}
		return slog.String(attr.Key, strings.ToLower(level.String()))
	}
	return attr
}

func onlyAttributes(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) == 0 && (attr.Key == slog.TimeKey || attr.Key == slog.LevelKey || attr.Key == slog.MessageKey) {
		return slog.Attr{}
	}
	return attr
}

// readableHandler writes time, level and message for people, and leaves the attributes to a text handler.
type readableHandler struct {
	slog.Handler
	line *logLine
}

// logLine is shared by a handler and all that derive from it.
type logLine struct {
	sync.Mutex
	attributes bytes.Buffer
	out        io.Writer
}

func (h readableHandler) Handle(ctx context.Context, record slog.Record) error {
	h.line.Lock()
	defer h.line.Unlock()
	h.line.attributes.Reset()
	if err := h.Handler.Handle(ctx, record); err != nil {
		return err
	}
	message := strings.ReplaceAll(record.Message, "\n", "\n\t")
	line := fmt.Sprintf("%s %-5s %s  %s", record.Time.Format(time.DateTime), record.Level, message, &h.line.attributes)
	_, err := fmt.Fprintln(h.line.out, strings.TrimRight(line, " \n"))
	return err
}

func (h readableHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return readableHandler{h.Handler.WithAttrs(attrs), h.line}
}

func (h readableHandler) WithGroup(name string) slog.Handler {
	return readableHandler{h.Handler.WithGroup(name), h.line}
}
