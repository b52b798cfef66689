// Package goruntime keeps the Go runtime from ending PID 1: it reserves threads, recovers
// from panics, and hides the children's GO* environment variables from the runtime.
package goruntime

import (
	"fmt"
	"runtime/debug"
)

// Panics receives the stack trace of the first recovered panic, so that the event loop can
// stop the children before curfew exits.
var Panics = make(chan string, 1)

// Go runs f in a goroutine whose panic is sent to Panics.
func Go(f func()) {
	go func() {
		defer Recover()
		f()
	}()
}

// Recover sends a panic to Panics. It must be deferred.
func Recover() {
	if cause := recover(); cause != nil {
		select {
		case Panics <- fmt.Sprintf("panic: %v\n\n%s", cause, debug.Stack()):
		default: // An earlier panic has already begun the shutdown.
		}
	}
}
