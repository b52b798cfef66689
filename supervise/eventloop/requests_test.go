package eventloop

import (
	"context"
	"testing"

	"curfew/internal/control"
)

func TestRequestFailsWhileTheLoopIsBlocked(t *testing.T) {
	blocked := &loop{callbacks: make(chan func())}
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if response := blocked.submitRequest(ctx, control.Request{Command: control.Ping}); response.ExitCode != 1 {
		t.Errorf("got %+v", response)
	}
}
