package goruntime

import (
	"runtime"
	"sync"
	"syscall"
)

// ReserveThreads makes the runtime create count threads for running goroutines. Failure to
// create a thread, as at the pid limit, is fatal, and the runtime never ends an idle thread.
// So curfew creates all that it can need before the first child exists.
//
// With parksMainThread, no goroutine runs on the main thread afterwards, unless that thread is busy now.
func ReserveThreads(count int, parksMainThread bool) {
	if parksMainThread {
		count++
	}
	var locked, unlocked sync.WaitGroup
	release := make(chan struct{})
	locked.Add(count - 1)
	unlocked.Add(count - 1)
	for range count - 1 {
		go func() {
			runtime.LockOSThread()
			locked.Done()
			if parksMainThread && syscall.Gettid() == syscall.Getpid() {
				unlocked.Done()
				select {}
			}
			<-release
			runtime.UnlockOSThread()
			unlocked.Done()
		}()
	}
	locked.Wait()
	close(release)
	unlocked.Wait()
}
