package supervise

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"curfew/internal/config/load"
)

func TestScheduledRuns(t *testing.T) {
	const layout = "Jan 2 15:04 -07"
	for name, test := range map[string]struct {
		schedule, zone, start string
		duration, runTime     time.Duration
		step                  time.Duration // Of the wall clock, after 90 minutes. A freeze is a forward step.
		expected              string
	}{
		"a time that spring skips":      {"30 2 * * *", "Europe/Berlin", "Mar 27 00:00 +01", 72 * time.Hour, 0, 0, "27 02:30+01 28 03:00+02 29 02:30+02"},
		"a time that autumn repeats":    {"30 2 * * *", "Europe/Berlin", "Oct 30 00:00 +02", 72 * time.Hour, 0, 0, "30 02:30+02 31 02:30+02 1 02:30+01"},
		"the same in the west":          {"30 1 * * *", "America/New_York", "Nov 7 00:00 -04", 48 * time.Hour, 0, 0, "7 01:30-04 8 01:30-05"},
		"hourly in spring":              {"@hourly", "Europe/Berlin", "Mar 28 00:30 +01", 3 * time.Hour, 0, 0, "28 01:00+01 28 03:00+02 28 04:00+02"},
		"hourly in autumn":              {"0 * * * *", "Europe/Berlin", "Oct 31 01:30 +02", 3 * time.Hour, 0, 0, "31 02:00+02 31 02:00+01 31 03:00+01"},
		"Sunday is 7":                   {"0 9 * * 6-7", "UTC", "Jan 1 00:00 +00", 7 * 24 * time.Hour, 0, 0, "2 09:00+00 3 09:00+00"},
		"runs do not overlap":           {"@hourly", "UTC", "Jan 1 00:00 +00", 4 * time.Hour, 70 * time.Minute, 0, "1 01:00+00 1 03:00+00"},
		"a freeze is made up once":      {"@hourly", "UTC", "Jan 1 00:00 +00", 2 * time.Hour, 0, 5 * time.Hour, "1 01:00+00 1 06:30+00 1 07:00+00"},
		"a step back repeats no run":    {"@hourly", "UTC", "Jan 1 00:00 +00", 3 * time.Hour, 0, -time.Hour, "1 01:00+00 1 02:00+00"},
		"a correction of the clock":     {"@hourly", "UTC", "Jan 2 00:00 +00", 2 * time.Hour, 0, -24 * time.Hour, "2 01:00+00 1 02:00+00"},
		"an interval after a step back": {"@every 1h", "UTC", "Jan 1 00:10 +00", 3 * time.Hour, 0, -time.Hour, "1 01:10+00 1 01:40+00"},
	} {
		path := filepath.Join(t.TempDir(), "curfew.toml")
		os.WriteFile(path, []byte("[[child]]\nname = 'a'\ncommand = ['app']\nschedule = '"+test.schedule+"'"), 0o644)
		cfg, err := load.Load(load.Request{Path: path, Environ: []string{"TZ=" + test.zone}})
		if err != nil {
			t.Fatal(err)
		}
		sim := newSimulator(cfg, dockerPlatform, []childSpec{{lifetime: max(test.runTime, time.Second)}})
		start, _ := time.Parse("2006 "+layout, "2027 "+test.start)
		sim.wallStart = start
		if test.step != 0 {
			sim.schedule(90*time.Minute, func() { sim.wallStart = start.Add(test.step) })
		}
		sim.runUntil(test.duration)
		var runs []string
		for _, event := range sim.trace {
			wallTime := start.Add(event.time)
			if event.time >= 90*time.Minute {
				wallTime = wallTime.Add(test.step)
			}
			if event.kind == traceSpawn {
				runs = append(runs, wallTime.In(cfg.Children[0].Schedule.Location).Format("2 15:04-07"))
			}
		}
		if actual := strings.Join(runs, " "); actual != test.expected {
			t.Errorf("%s: got %s, expected %s", name, actual, test.expected)
		}
		if maxStepCount := 2*len(runs) + 3; sim.stepCount > maxStepCount {
			t.Errorf("%s: %d wake-ups for %d runs", name, sim.stepCount, len(runs))
		}
	}
}
