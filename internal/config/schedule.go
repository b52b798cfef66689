package config

import (
	"time"

	"github.com/robfig/cron/v3"
)

// Schedule gives the times of a child's runs.
type Schedule struct {
	Text     string
	Location *time.Location
	Interval time.Duration      // For "@every"; otherwise 0.
	Fields   *cron.SpecSchedule // nil for "@every".
}

const everyHour = 1<<24 - 1

// FindNextRun returns the first run that is later than after, or the zero time if there is none.
// As in cron, a schedule that names its hours runs once for a local time that a daylight-saving
// change repeats, and at the change for one that it skips.
func (s *Schedule) FindNextRun(after time.Time) time.Time {
	switch {
	case s.Interval > 0:
		return after.Add(s.Interval)
	case s.Fields.Hour&everyHour == everyHour:
		return s.Fields.Next(after.In(s.Location))
	}
	for local := s.Fields.Next(s.toLocalTime(after)); !local.IsZero(); local = s.Fields.Next(local) {
		if next := s.findFirstInstant(local); next.After(after) {
			return next
		}
	}
	return time.Time{}
}

// toLocalTime returns what a clock in s.Location shows at instant, as a time in UTC.
func (s *Schedule) toLocalTime(instant time.Time) time.Time {
	_, offset := instant.In(s.Location).Zone()
	return instant.UTC().Add(time.Duration(offset) * time.Second)
}

// findFirstInstant returns the first instant at which a clock in s.Location shows local or later.
func (s *Schedule) findFirstInstant(local time.Time) time.Time {
	// No zone's offset is as large as a day, so the search begins before the result.
	instant := local.Add(-24 * time.Hour).In(s.Location)
	for s.toLocalTime(instant).Before(local) {
		_, zoneEnd := instant.ZoneBounds()
		instant = instant.Add(local.Sub(s.toLocalTime(instant)))
		if !zoneEnd.IsZero() && zoneEnd.Before(instant) {
			instant = zoneEnd
		}
	}
	return instant
}
