//go:build !linux

package agent

import (
	"context"
	"errors"
)

func feedShell(context.Context) error { return errors.ErrUnsupported }
