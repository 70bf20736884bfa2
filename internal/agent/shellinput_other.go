//go:build !linux

package agent

import (
	"context"
	"errors"
)

func startInEntrypointShell(context.Context) error { return errors.ErrUnsupported }
