package signals

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
	"time"
)

func TestBurstOfOtherSignalsHidesNoStopSignal(t *testing.T) {
	defer signal.Reset()
	receiver := NewReceiver(0)
	receiver.SubscribeInitial(0, false)
	for len(receiver.Others) < cap(receiver.Others) {
		syscall.Kill(os.Getpid(), syscall.SIGUSR1)
		runtime.Gosched()
	}
	for sig, channel := range map[syscall.Signal]chan os.Signal{syscall.SIGTERM: receiver.Stops, syscall.SIGCHLD: receiver.Exits} {
		syscall.Kill(os.Getpid(), sig)
		select {
		case received := <-channel:
			if received != sig {
				t.Errorf("got %v, expected %v", received, sig)
			}
		case <-time.After(time.Minute):
			t.Fatalf("%v was dropped", sig)
		}
	}
}
