package eventloop

import (
	"time"

	"curfew/supervise"
)

const (
	// freezeThreshold is how far a wait must overrun its timeout to count as a freeze.
	freezeThreshold = time.Second
	// Only the part of a freeze after a wait's timeout can be measured. So while a deadline is
	// pending, a wait is limited to a fraction of the remaining time, or to minWaitLimit.
	waitLimitDivisor = 16
	minWaitLimit     = 250 * time.Millisecond
)

// clock measures the time since the start of the run, less the time for which curfew and its
// children were frozen, as by docker pause or Ctrl-Z. Only a wait can count as a freeze, so a
// slow step of the loop never moves a deadline.
type clock struct {
	readElapsed func() time.Duration
	frozen      time.Duration
	waitEnd     time.Duration // When the current wait times out, or NoDeadline.
}

func newClock() clock {
	start := time.Now()
	return clock{readElapsed: func() time.Duration { return time.Since(start) }}
}

func (c *clock) now() time.Duration { return c.readElapsed() - c.frozen }

// beginWait returns the timeout of a wait for deadline, or NoDeadline for none.
func (c *clock) beginWait(deadline time.Duration) (timeout time.Duration) {
	if deadline == supervise.NoDeadline {
		c.waitEnd = deadline
		return deadline
	}
	now := c.now()
	remaining := max(deadline-now, 0)
	timeout = min(remaining, max(remaining/waitLimitDivisor, minWaitLimit))
	c.waitEnd = now + timeout
	return timeout
}

// endWait subtracts the overrun of the wait if it was a freeze.
func (c *clock) endWait(platformDeadline time.Duration) {
	c.subtractFreeze(c.waitEnd, platformDeadline)
}

// subtractFreeze subtracts the time since freezeStart. A platform's own clock does not freeze, so
// a platformDeadline other than NoDeadline stays in force until its passing shows that no platform
// is enforcing it.
func (c *clock) subtractFreeze(freezeStart, platformDeadline time.Duration) {
	now := c.now()
	isPlatformCounting := platformDeadline != supervise.NoDeadline && now < platformDeadline
	if now-freezeStart >= freezeThreshold && !isPlatformCounting {
		c.frozen += now - freezeStart
	}
}
