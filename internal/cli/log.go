package cli

import (
	"context"
	"errors"
	"log/slog"

	"github.com/go-logr/logr"
)

func (t *tool) logger() logr.Logger {
	o := &slog.HandlerOptions{Level: map[string]slog.Level{"error": slog.LevelError, "info": slog.LevelInfo, "debug": slog.LevelDebug}[t.logLevel]}
	if t.logFormat == "json" {
		return logr.FromSlogHandler(uncancelled{slog.NewJSONHandler(t.stderr, o)})
	}
	return logr.FromSlogHandler(uncancelled{slog.NewTextHandler(t.abovePanel(), o)})
}

// uncancelled drops the error that client-go logs for a request that was
// cancelled while its reply arrived, as happens when a wait ends.
type uncancelled struct{ slog.Handler }

func (h uncancelled) Handle(ctx context.Context, r slog.Record) error {
	for attr := range r.Attrs {
		if err, ok := attr.Value.Any().(error); ok && errors.Is(err, context.Canceled) {
			return nil
		}
	}
	return h.Handler.Handle(ctx, r)
}

func (h uncancelled) WithAttrs(attrs []slog.Attr) slog.Handler {
	return uncancelled{h.Handler.WithAttrs(attrs)}
}

func (h uncancelled) WithGroup(name string) slog.Handler {
	return uncancelled{h.Handler.WithGroup(name)}
}
