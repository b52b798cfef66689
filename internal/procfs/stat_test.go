package procfs

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const statTail = " 7 8 9 0 -1 4194304 99 0 0 0 0 0 0 0 25 5 3 0 1000 3133440 407 18446744073709551615 1 2 4242 0 0 0 65536 6 16384 0 0 0 17\n"

func FuzzParseStat(f *testing.F) {
	for _, name := range []string{"sh", "", "a) Z 1 1", "two\nlines", "(x))", ") "} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		parseStat(name, 0)
		parseLabeledUint(name, "SigCgt:", 16)
		p := parseStat("42 ("+name+") T"+statTail, time.Minute)
		if p == nil || p.Comm != name || p.ID != (ID{42, 1000}) || p.PPID != 7 || p.PGID != 8 || p.SID != 9 || p.TPGID != -1 ||
			p.Nice != 5 || p.NumThreads != 3 || p.StartStack != 4242 || p.Age != 50*time.Second || !p.Stopped || p.Exiting {
			t.Fatalf("got %#v", p)
		}
		for sig, expected := range map[syscall.Signal]Disposition{syscall.SIGTERM: Caught, syscall.SIGINT: Ignored, syscall.SIGCHLD: Blocked, syscall.SIGHUP: Default} {
			if actual := p.Disposition(sig); actual != expected {
				t.Errorf("%v: got %v, expected %v", sig, actual, expected)
			}
		}
	})
}

func TestZombieIsExitingUnlessItHasThreads(t *testing.T) {
	if parseStat("1 (a) Z"+statTail, 0).Exiting || !parseStat("1 (a) Z"+strings.Replace(statTail, " 25 5 3 ", " 25 5 1 ", 1), 0).Exiting {
		t.Error("wrong")
	}
}

func TestScanFindsTheSameChildrenAsTheKernelsList(t *testing.T) {
	snapshot := NewSnapshot().(*procSnapshot)
	if !slices.Contains(snapshot.scanAllProcesses()[os.Getppid()], selfPID) || !slices.Contains(snapshot.ListChildren(snapshot.GetProcess(os.Getppid())), selfPID) {
		t.Error("this process is not among its parent's children")
	}
}

func TestSendSkipsReusedPID(t *testing.T) {
	earlier := *NewSnapshot().GetProcess(selfPID)
	earlier.StartTime--
	if err := signalExactProcess(&earlier, syscall.SIGWINCH); err != syscall.ESRCH {
		t.Errorf("got %v", err)
	}
}
