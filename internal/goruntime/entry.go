//go:build amd64 || arm64

package goruntime

// entry is the ELF entry point of the release build; see environ.go.
//
//lint:ignore U1000 The linker refers to it.
func entry()
