// Curfew is an init for containers that lets every process finish its work, in order, before
// the platform's SIGKILL.
package main

import (
	"os"
	"runtime"

	"curfew/internal/cli"
)

func main() {
	runtime.GOMAXPROCS(1) // This bounds the number of threads.
	os.Exit(cli.Main(os.Args))
}
