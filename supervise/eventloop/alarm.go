package eventloop

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"curfew/internal/goruntime"
)

// wallAlarm is a timerfd on the wall clock. Go's own timers do not follow a step of that clock,
// or a suspension of the machine.
type wallAlarm struct {
	file *os.File // nil until the first use.
	fd   int
}

func (l *loop) ReadWallClock() time.Time { return time.Now().Round(0) }

func (l *loop) SetAlarm(alarm time.Time) {
	if err := l.setAlarm(alarm); err != nil {
		l.logWarning("cannot set the timer for scheduled runs: %v", err)
	}
}

func (l *loop) setAlarm(alarm time.Time) (err error) {
	if l.alarm.file == nil {
		if l.alarm.fd, err = unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK); err != nil {
			return err
		}
		file := os.NewFile(uintptr(l.alarm.fd), "")
		l.alarm.file = file
		goruntime.Go(func() {
			for {
				if _, err := file.Read(make([]byte, 8)); err != nil && !errors.Is(err, unix.ECANCELED) {
					return
				}
				l.callbacks <- func() {}
			}
		})
	}
	var spec unix.ItimerSpec
	if !alarm.IsZero() {
		spec.Value = unix.NsecToTimespec(alarm.UnixNano())
	}
	err = unix.TimerfdSettime(l.alarm.fd, unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET, &spec, nil)
	if err == unix.EINVAL { // gVisor lacks the second flag.
		err = unix.TimerfdSettime(l.alarm.fd, unix.TFD_TIMER_ABSTIME, &spec, nil)
	}
	if err == unix.ECANCELED { // The clock was set meanwhile, and the timer is armed.
		return nil
	}
	return err
}
