package supervise

import "time"

// maxBackwardStep is, as in cron, the largest backward step of the wall clock after which runs
// that have already happened are not repeated. A larger one is a correction of the clock.
const maxBackwardStep = 3 * time.Hour

// scheduleState is the state of a child that has a Schedule.
type scheduleState struct {
	nextRunTime time.Time // Zero while the child is stopped.
	planTime    time.Time // When nextRunTime was chosen.
	isRunDue    bool
}

// updateSchedules starts one run for any number that were missed, as during a freeze.
func (s *Supervisor) updateSchedules() {
	var alarm, now time.Time
	if len(s.scheduled) > 0 {
		now = s.system.ReadWallClock()
	}
	for _, c := range s.scheduled {
		s.updateSchedule(c, now)
		if next := c.schedule.nextRunTime; !next.IsZero() && (alarm.IsZero() || next.Before(alarm)) {
			alarm = next
		}
	}
	if !alarm.Equal(s.alarm) {
		s.alarm = alarm
		s.system.SetAlarm(alarm)
	}
}

func (s *Supervisor) updateSchedule(c *child, now time.Time) {
	state := &c.schedule
	backwardStep := state.planTime.Sub(now)
	next := time.Time{}
	switch {
	case c.state == Stopped || s.shutdown != nil:
		*state = scheduleState{}
		return
	case state.nextRunTime.IsZero(), backwardStep > maxBackwardStep, backwardStep > 0 && c.Schedule.Interval > 0:
	case now.Before(state.nextRunTime):
		return
	case c.state == Waiting:
		state.isRunDue = true
		next = c.Schedule.FindNextRun(state.nextRunTime) // An interval does not drift.
	default:
		s.system.Emit(RunSkipped{c.Child})
		next = c.Schedule.FindNextRun(state.nextRunTime)
	}
	if !next.After(now) {
		next = c.Schedule.FindNextRun(now)
	}
	state.nextRunTime = next
	state.planTime = now
}
